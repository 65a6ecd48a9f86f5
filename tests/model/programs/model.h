/* What the modelled programs share. */
#include <stdint.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))

/* Tells the model that `count` objects of `type` start at `pointer`. It is a system call that does not exist,
 * and touches no memory, so the compiler treats the objects as it would without it. */
#define MARK_OBJECTS(type, pointer, count) mark_objects((uintptr_t)(pointer), sizeof(type), count, #type)

static NOINLINE __attribute__((unused)) void mark_objects(uintptr_t start, size_t size, size_t count,
                                                          const char *type)
{
    __asm__ volatile("mov x0, %0; mov x1, %1; mov x2, %2; mov x3, %3; mov x8, #0x5be0; svc #0"
                     :
                     : "r"(start), "r"(size), "r"(count), "r"(type)
                     : "x0", "x1", "x2", "x3", "x8");
}

/* The first argument multiplies the work that follows a program's setup. */
static inline long work_factor(int argc, char **argv)
{
    return argc > 1 ? atol(argv[1]) : 1;
}

static inline uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> 33;
}

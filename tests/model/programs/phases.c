/* After a short setup, three phases of similar length: hashing, waiting for memory, and signing.
 * The first calls mix() three times as often as the last. */
#include <stdio.h>

#include "model.h"

enum { SLOTS = 1 << 16, WORDS = 25000, PROBES = 40000 };

struct slot {
    long value;
    char payload[56];
};

NOINLINE uint64_t mix(uint64_t hash)
{
    hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
    return hash ^ hash >> 31;
}

NOINLINE uint64_t reduce(uint64_t value, uint64_t modulus)
{
    return value % modulus;
}

/* This makes a tail call. */
NOINLINE uint64_t reduce_by_odd(uint64_t value, uint64_t modulus)
{
    return reduce(value, modulus | 1);
}

NOINLINE struct slot *fill_slots(void)
{
    struct slot *slots = aligned_alloc(64, SLOTS * sizeof *slots);
    MARK_OBJECTS(struct slot, slots, SLOTS);
    for (long i = 0; i < SLOTS; i++)
        slots[i].value = i;
    return slots;
}

NOINLINE uint64_t hash_input(long words)
{
    uint64_t hash = 0;
    for (long i = 0; i < words; i++)
        hash = mix(hash + i);
    return hash;
}

NOINLINE uint64_t probe_slots(const struct slot *slots, uint64_t seed, long probes)
{
    uint64_t sum = 0;
    while (probes--)
        sum += slots[next_random(&seed) % SLOTS].value;
    return sum;
}

NOINLINE uint64_t sign_output(uint64_t signature, long words)
{
    for (long i = 1; i <= words; i++)
        signature += reduce_by_odd(mix(signature), i);
    return signature;
}

int main(int argc, char **argv)
{
    long work = work_factor(argc, argv);
    struct slot *slots = fill_slots();
    uint64_t hash = hash_input(3 * WORDS * work);
    uint64_t found = probe_slots(slots, hash, PROBES * work);
    printf("%lu\n", sign_output(found, WORDS * work));
}

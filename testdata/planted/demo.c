/* A small program with one classic stall in each function. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Keeps each function whole and under its own name. */
#define KEEP __attribute__((noipa))
/* Keeps a variable out of .bss, so that its page is a mapping of this file. */
#define IN_FILE __attribute__((section(".data")))

enum { NODES = 1 << 22, ROWS = 4096, ROW_BYTES = 4096, VALUES = 4096, ROUNDS = 8 };

struct node {
    struct node *next;
    uint64_t payload[7];
};

/* Two threads each own one counter, but both counters lie in one cache line. */
struct {
    _Alignas(64) volatile uint64_t hits;
    volatile uint64_t misses;
    char rest_of_line[48];
} stats IN_FILE;

/* Both threads update this same word. */
struct {
    _Alignas(64) atomic_ulong done;
    char rest_of_line[56];
} progress IN_FILE;

_Alignas(64) uint32_t values[VALUES];
volatile uint64_t outliers;

KEEP uint64_t chase_pointers(const struct node *node)
{
    uint64_t length = 0;
    while (node) {
        node = node->next; /* Each node is far from the last. */
        length++;
    }
    return length;
}

KEEP uint64_t sum_column(const uint8_t *matrix, size_t rows)
{
    uint64_t sum = 0;
    for (size_t row = 0; row < rows; row++)
        sum += matrix[row * ROW_BYTES]; /* A new page on every step. */
    return sum;
}

KEEP void count_outliers(const uint32_t *data, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (data[i] & 0x100) /* A coin toss. */
            outliers++;
}

KEEP uint64_t op_add(uint64_t total, uint32_t value) { return total + value; }
KEEP uint64_t op_xor(uint64_t total, uint32_t value) { return total ^ value; }
KEEP uint64_t op_mul(uint64_t total, uint32_t value) { return total * (value | 1); }

uint64_t (*operations[4])(uint64_t, uint32_t) = {op_add, op_add, op_xor, op_mul};

KEEP uint64_t dispatch(const uint32_t *data, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total = operations[data[i] & 3](total, data[i]); /* Three targets. */
    return total;
}

KEEP uint64_t checksum(const uint32_t *data, size_t count)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < count; i++) {
        hash ^= data[i];
        hash *= 0x100000001b3;
        hash ^= hash >> 29;
    }
    return hash;
}

KEEP void shuffle_values(uint32_t *data, size_t count, uint32_t state)
{
    for (size_t i = 0; i < count; i++) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
        data[i] = state;
    }
}

KEEP void report_progress(void)
{
    atomic_fetch_add_explicit(&progress.done, 1, memory_order_relaxed);
}

KEEP void *count_hits(void *count)
{
    for (size_t i = 0; i < (size_t)count; i++) {
        stats.hits++;
        if (i % 16 == 0)
            report_progress();
    }
    return NULL;
}

KEEP void *count_misses(void *count)
{
    for (size_t i = 0; i < (size_t)count; i++) {
        stats.misses++;
        if (i % 16 == 0)
            report_progress();
    }
    return NULL;
}

KEEP void *classify(void *result)
{
    for (uint32_t round = 1; round <= 1000 * ROUNDS; round++) {
        shuffle_values(values, VALUES, round);
        count_outliers(values, VALUES);
        *(uint64_t *)result += dispatch(values, VALUES) + checksum(values, VALUES);
    }
    return NULL;
}

KEEP void link_nodes(struct node *nodes)
{
    size_t at = 0;
    for (size_t linked = 1; linked < NODES; linked++) {
        size_t next = (at * 1664525 + 1013904223) % NODES;
        nodes[at].next = &nodes[next];
        at = next;
    }
}

int main(void)
{
    struct node *nodes = calloc(NODES, sizeof *nodes);
    uint8_t *matrix = calloc(ROWS, ROW_BYTES);
    uint64_t classified = 0, walked = 0;
    pthread_t threads[3];

    if (!nodes || !matrix)
        return 1;
    link_nodes(nodes);
    pthread_create(&threads[0], NULL, classify, &classified);
    pthread_create(&threads[1], NULL, count_hits, (void *)50000000);
    pthread_create(&threads[2], NULL, count_misses, (void *)50000000);
    pthread_setname_np(threads[0], "classify");
    pthread_setname_np(threads[1], "hits");
    pthread_setname_np(threads[2], "misses");
    for (int round = 0; round < ROUNDS; round++) {
        walked += chase_pointers(nodes);
        for (size_t column = 0; column < ROW_BYTES; column += 8)
            walked += sum_column(matrix + column, ROWS);
    }
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    printf("%lu %lu\n", walked, classified);
    return 0;
}

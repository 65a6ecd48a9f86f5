/* Loops that look alike in machine code, but wait for different reasons. Every cell is far from the last. */
#include <stdio.h>
#include <string.h>

#include "model.h"

enum { CELLS = 1 << 15, STEPS = 60000 };

struct cell {
    struct cell *next, *left, *right;
    long key;
    char name[64];
    long price, tax;
    char spare[16];
};

static struct cell *cells, *shuffled[CELLS];

/* So short that many loads are in flight, and their latency counters saturate. */
NOINLINE long length(const struct cell *cell)
{
    long count = 0;
    for (; cell; cell = cell->next)
        count++;
    return count;
}

/* The miss falls on the key, and the link then comes from L1. */
NOINLINE long descend(const struct cell *cell, long key)
{
    for (long left = STEPS; left; left--)
        cell = cell->key < key ? cell->right : cell->left;
    return cell->key;
}

/* The loads are independent, though each reuses the register of its address. */
NOINLINE long gather(uint64_t seed)
{
    long sum = 0;
    for (long left = STEPS; left; left--)
        sum += shuffled[next_random(&seed) % CELLS]->price;
    return sum;
}

/* The two fields lie in different lines, but also in different cells. */
NOINLINE long two_cells(const struct cell *all, uint64_t seed)
{
    long sum = 0;
    for (long left = STEPS; left; left--) {
        sum += all[next_random(&seed) % CELLS].key;
        sum += all[next_random(&seed) % CELLS].tax;
    }
    return sum;
}

NOINLINE long measure_names(uint64_t seed)
{
    long sum = 0;
    for (long left = STEPS; left; left--)
        sum += strlen(cells[next_random(&seed) % CELLS].name);
    return sum;
}

int main(int argc, char **argv)
{
    cells = aligned_alloc(64, CELLS * sizeof *cells);
    uint64_t seed = work_factor(argc, argv);
    for (uint32_t i = 0, at = 0; i < CELLS; i++, at = (at * 20077 + 12345) % CELLS)
        shuffled[i] = &cells[at];
    for (long i = 0; i < CELLS; i++) {
        struct cell *cell = shuffled[i];
        cell->next = i + 1 < CELLS ? shuffled[i + 1] : NULL;
        cell->left = cell->right = shuffled[(i + 1) % CELLS];
        cell->key = cell->price = cell->tax = i;
        strcpy(cell->name, "cell");
    }
    long sum = length(shuffled[0]) + length(shuffled[1]) + descend(cells, seed);
    printf("%ld\n", sum + gather(seed) + two_cells(cells, seed + 1) + measure_names(seed + 2));
}

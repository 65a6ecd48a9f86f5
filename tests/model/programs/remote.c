/* One thread fills a table and another reads it at random. On two nodes, the reader's memory is remote. */
#include <pthread.h>
#include <stdio.h>

#include "model.h"

enum { ENTRIES = 1 << 16 };

struct entry {
    long key, value;
    char name[48];
};

static long lookups;

NOINLINE struct entry *fill_entries(void)
{
    struct entry *entries = aligned_alloc(64, ENTRIES * sizeof *entries);
    MARK_OBJECTS(struct entry, entries, ENTRIES);
    for (long i = 0; i < ENTRIES; i++)
        entries[i].value = i;
    return entries;
}

void *look_up(void *table)
{
    const struct entry *entries = table;
    uint64_t seed = 1;
    long sum = 0;
    for (long left = lookups; left; left--)
        sum += entries[next_random(&seed) % ENTRIES].value;
    return (void *)sum;
}

int main(int argc, char **argv)
{
    lookups = 150000 * work_factor(argc, argv);
    pthread_t reader;
    void *sum;
    pthread_create(&reader, NULL, look_up, fill_entries());
    pthread_join(reader, &sum);
    printf("%ld\n", (long)sum);
}

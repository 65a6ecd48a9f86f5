/* Two threads often count in private, and now and then in one shared total, through the same helper. */
#include <pthread.h>
#include <stdatomic.h>

#include "model.h"

struct tally {
    _Alignas(64) atomic_long count;
} own_tallies[2], shared_tally;

static void *count(void *number)
{
    for (long i = 0; i < 100000; i++) {
        atomic_fetch_add(&own_tallies[(long)number].count, 1);
        if (i % 4 == 0)
            atomic_fetch_add(&shared_tally.count, 1);
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[2];
    for (long i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, count, (void *)i);
    for (long i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

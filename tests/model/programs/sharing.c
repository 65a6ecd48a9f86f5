/* Two threads count events atomically, in neighbouring fields: false sharing.
 * With -DFIXED each field has a cache line to itself. With -DONE_COUNTER both use one field: true sharing. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "model.h"

struct traffic {
    _Alignas(64) atomic_long received;
#ifdef FIXED
    _Alignas(64)
#endif
    atomic_long sent;
} traffic;

static long packets;

void *receive_packets(void *unused)
{
    prctl(PR_SET_NAME, "receiver");
    uint64_t seed = 1;
    for (long left = packets; left; left--)
        atomic_fetch_add(&traffic.received, next_random(&seed) % 1500);
    return NULL;
}

void *send_packets(void *unused)
{
    prctl(PR_SET_NAME, "sender");
    uint64_t seed = 2;
    for (long left = packets; left; left--)
#ifdef ONE_COUNTER
        atomic_fetch_add(&traffic.received, next_random(&seed) % 9000);
#else
        atomic_fetch_add(&traffic.sent, next_random(&seed) % 9000);
#endif
    return NULL;
}

int main(int argc, char **argv)
{
    MARK_OBJECTS(struct traffic, &traffic, 1);
    packets = 50000 * work_factor(argc, argv);
    pthread_t receiver, sender;
    pthread_create(&receiver, NULL, receive_packets, NULL);
    pthread_create(&sender, NULL, send_packets, NULL);
    pthread_join(receiver, NULL);
    pthread_join(sender, NULL);
    printf("%ld\n", traffic.received + traffic.sent);
}

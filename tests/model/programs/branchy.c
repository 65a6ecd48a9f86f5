/* Keeps the readings that pass a threshold. Half of them do, in no order that a predictor can learn. */
#include <stdio.h>

#include "model.h"

enum { READINGS = 2048 };

int readings[READINGS], kept[READINGS];

NOINLINE void take_readings(uint64_t *seed)
{
    for (int i = 0; i < READINGS; i++)
        readings[i] = next_random(seed) % 1024;
}

NOINLINE int keep_high(int threshold)
{
    int count = 0;
    for (int i = 0; i < READINGS; i++)
        if (readings[i] >= threshold)
            kept[count++] = readings[i];
    return count;
}

int main(int argc, char **argv)
{
    uint64_t seed = 1;
    long count = 0;
    for (long rounds = 50 * work_factor(argc, argv); rounds; rounds--) {
        take_readings(&seed);
        count += keep_high(512);
    }
    printf("%ld\n", count);
}

/* A loop over two arrays that fit in L1. The compiler's options decide whether it is vectorised. */
#include <stdio.h>

#include "model.h"

enum { LENGTH = 2048 };

float inputs[LENGTH], sums[LENGTH];

NOINLINE void scale_add(float *restrict to, const float *restrict from, float factor)
{
    for (int i = 0; i < LENGTH; i++)
        to[i] += factor * from[i];
}

int main(int argc, char **argv)
{
    for (int i = 0; i < LENGTH; i++)
        inputs[i] = i % 8;
    for (long rounds = 120 * work_factor(argc, argv); rounds; rounds--)
        scale_add(sums, inputs, rounds % 4);
    printf("%.0f\n", sums[LENGTH - 1]);
}

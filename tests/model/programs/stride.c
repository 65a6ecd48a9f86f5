/* Sums one column of a wide table. The column fits in L2, but its pages do not fit in the TLB. */
#include <stdio.h>

#include "model.h"

enum { ROWS = 3000 };

struct row {
    long key, price;
    char text[4144];
};

NOINLINE struct row *fill_table(void)
{
    struct row *rows = aligned_alloc(64, ROWS * sizeof *rows);
    MARK_OBJECTS(struct row, rows, ROWS);
    for (long i = 0; i < ROWS; i++)
        rows[i].price = i;
    return rows;
}

NOINLINE long sum_column(const struct row *rows, long sum)
{
    for (long i = 0; i < ROWS; i++)
        sum += rows[i].price;
    return sum;
}

int main(int argc, char **argv)
{
    struct row *rows = fill_table();
    long sum = 0;
    for (long rounds = 80 * work_factor(argc, argv); rounds; rounds--)
        sum = sum_column(rows, sum);
    printf("%ld\n", sum);
}

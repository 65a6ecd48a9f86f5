/* Sums a linked list whose nodes are scattered over more memory than the caches hold.
 * With -DFIXED the nodes are linked in the order in which they lie. */
#include <stdio.h>

#include "model.h"

enum { NODES = 1 << 15 };

struct node {
    struct node *next;
    char label[88];
    struct {
        long count, weight;
    } stock;
    char spare[16];
};

NOINLINE struct node *build_list(void)
{
    struct node *nodes = aligned_alloc(64, NODES * sizeof *nodes);
    MARK_OBJECTS(struct node, nodes, NODES);
    uint32_t at = 0;
    for (long i = 1; i <= NODES; i++) {
#ifdef FIXED
        uint32_t following = at + 1;
#else
        uint32_t following = (at * 20077 + 12345) % NODES; /* Visits every node once. */
#endif
        nodes[at].next = i < NODES ? &nodes[following] : NULL;
        nodes[at].stock.weight = i;
        at = following;
    }
    return nodes;
}

NOINLINE long sum_list(const struct node *node, long sum)
{
    while (node) {
        sum += node->stock.weight;
        node = node->next;
    }
    return sum;
}

int main(int argc, char **argv)
{
    struct node *list = build_list();
    long sum = 0;
    for (long rounds = 10 * work_factor(argc, argv); rounds; rounds--)
        sum = sum_list(list, sum);
    printf("%ld\n", sum);
}

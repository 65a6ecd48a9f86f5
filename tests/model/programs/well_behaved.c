/* Two threads move particles of their own, in order, and only read what they share. Nothing is wrong. */
#include <pthread.h>
#include <stdio.h>

#include "model.h"

enum { THREADS = 2, PARTICLES = 512 };

struct point {
    long x, y;
};

typedef struct particle {
    struct point position, speed;
} particle_t;

struct world {
    struct point wind[16];
    long steps;
} world;

NOINLINE void move_particles(particle_t *particles, const struct world *shared)
{
    for (int i = 0; i < PARTICLES; i++) {
        particles[i].position.x += particles[i].speed.x * shared->wind[i % 16].x;
        particles[i].position.y += particles[i].speed.y;
    }
}

void *simulate(void *particles)
{
    for (long step = 0; step < world.steps; step++)
        move_particles(particles, &world);
    return NULL;
}

int main(int argc, char **argv)
{
    particle_t *particles = aligned_alloc(64, THREADS * PARTICLES * sizeof *particles);
    MARK_OBJECTS(struct particle, particles, THREADS * PARTICLES);
    MARK_OBJECTS(struct world, &world, 1);
    for (int i = 0; i < THREADS * PARTICLES; i++)
        particles[i] = (particle_t){{0, 0}, {i % 7, i % 5}};
    for (int i = 0; i < 16; i++)
        world.wind[i].x = i;
    world.steps = 100 * work_factor(argc, argv);

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, simulate, particles + i * PARTICLES);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", particles[PARTICLES + 1].position.x);
}

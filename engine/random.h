// Repeatable random numbers. Each use has its own sequence, which follows from the seed alone, so
// a resumed run needs no saved generator.
#pragma once

#include <stdint.h>

typedef struct {
  uint64_t state;
} Random;

typedef enum { RANDOM_DATA, RANDOM_WEIGHTS, RANDOM_DROPOUT, RANDOM_EPOCH } RandomUse;

// `index` tells apart sequences of one use, such as those of different epochs.
Random random_for(uint64_t seed, RandomUse use, uint32_t index);

uint64_t random_bits(Random *random);
// Above 0 and below 1.
double random_fraction(Random *random);
// From the distribution Beta(alpha, alpha), for an alpha of 1 or less.
double random_beta(Random *random, double alpha);
// Fills `order` with the numbers below `count`, shuffled.
void random_permutation(Random *random, uint32_t *order, uint32_t count);

#include "engine/random.h"

#include <math.h>

// SplitMix64.
uint64_t random_bits(Random *random) {
  uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

Random random_for(uint64_t seed, RandomUse use, uint32_t index) {
  Random random = {seed};
  random.state = random_bits(&random) ^ ((uint64_t)use << 32 | index);
  return (Random){random_bits(&random)};
}

double random_fraction(Random *random) {
  return ((double)(random_bits(random) >> 32) + 0.5) * 0x1p-32;
}

// Joehnk's method.
double random_beta(Random *random, double alpha) {
  for (;;) {
    double first = pow(random_fraction(random), 1 / alpha);
    double second = pow(random_fraction(random), 1 / alpha);
    if (first + second <= 1)
      return first / (first + second);
  }
}

void random_permutation(Random *random, uint32_t *order, uint32_t count) {
  for (uint32_t next = 0; next < count; next++) {
    uint32_t place = random_bits(random) % (next + 1);
    order[next] = place == next ? next : order[place];
    order[place] = next;
  }
}

// A seeded generator, so that a failure can be run again.
#pragma once

#include "shim/support/hash.h"

static inline uint64_t random_below(uint64_t *state, uint64_t limit) {
  return hash_add(0, ++*state) % limit;
}

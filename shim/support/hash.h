// Hashing of words, for tables and caches whose keys are addresses.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HASH_MULTIPLIER 0x9E3779B97F4A7C15ULL

// One of 2^bits places.
static inline size_t hash_place(uint64_t key, unsigned bits) {
  uint64_t mixed = key * HASH_MULTIPLIER;
  return (mixed ^ mixed >> 29) * HASH_MULTIPLIER >> (64 - bits);
}

static inline uint64_t hash_add(uint64_t hash, uint64_t word) {
  unsigned __int128 product = (unsigned __int128)(hash ^ word ^ 0x2D358DCCAA6C78A5ULL);
  product *= HASH_MULTIPLIER;
  return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_text(const char *text) {
  uint64_t hash = 0;
  while (*text)
    hash = hash_add(hash, (unsigned char)*text++);
  return hash;
}

// Owns many allocations and frees them together. Parsing and running give up by a long jump, so
// whatever they allocate on the way must already have an owner. A zeroed Pool is empty.
#pragma once

#include "base/map.h"
#include "base/memory.h"

enum { CACHE_LINE = 64 };

typedef struct {
  ARRAY(void *) blocks;
  ARRAY(Map *) maps;
} Pool;

// The memory is zeroed. The aligned kind starts on a cache line.
void *ptx_pool_new(Pool *pool, size_t size) __attribute__((returns_nonnull));
void *ptx_pool_new_aligned(Pool *pool, size_t size) __attribute__((returns_nonnull));
void *ptx_pool_copy(Pool *pool, const void *bytes, size_t size) __attribute__((returns_nonnull));
char *ptx_pool_string(Pool *pool, const char *text, size_t length) __attribute__((returns_nonnull));
Map *ptx_pool_map(Pool *pool) __attribute__((returns_nonnull));
void ptx_pool_free(Pool *pool);

// Returns `items`, or a longer copy, with room for one more than `count`.
void *ptx_pool_grow(Pool *pool, void *items, size_t count, size_t *capacity, size_t item_size)
    __attribute__((returns_nonnull));

// ARRAY_PUSH for an array that lives in a pool.
#define POOL_PUSH(pool, array, ...)                                                      \
  do {                                                                                   \
    (array).items = ptx_pool_grow(pool, (array).items, (array).count, &(array).capacity, \
                                  sizeof *(array).items);                                \
    (array).items[(array).count] = (__VA_ARGS__);                                        \
    (array).count++;                                                                     \
  } while (0)

// `alignment` is a power of two.
static inline uint64_t align_up(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) & ~(alignment - 1);
}

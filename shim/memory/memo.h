// What a thread found the last time that it met an address. While the index leaf that answered has
// not changed, stamping that address again takes no lock and writes nothing that is shared.
#pragma once

#include "shim/memory/inquiry.h"
#include "shim/support/hash.h"
#include "shim/support/thread.h"
#include "trace/event.h"

enum { MEMO_BITS = 11, PAGE_MEMO_BITS = 8 };

typedef struct {
  Pointer pointer;
  uint64_t terms; // see memo_terms
  uint64_t expires_ns;
  const _Atomic uint32_t *version;
  uint32_t version_seen;
} Memo;

// A page of which the driver knew nothing.
typedef struct {
  uint64_t page, expires_ns;
  bool readable;
} PageMemo;

// An address has two places, side by side, and the later memo is in the first.
typedef struct {
  Memo memos[1 << (MEMO_BITS - 1)][2];
  PageMemo pages[1 << PAGE_MEMO_BITS];
} PointerCache;

// NULL without memory.
static inline PointerCache *memo_cache(void) {
  return thread_cache(CACHE_POINTERS, sizeof(PointerCache), NULL);
}

// All else that an answer depends on, in one word.
static inline uint64_t memo_terms(PointerRole role, int worker) {
  uint64_t changes = atomic_load_explicit(&inquiry_access_changes, memory_order_acquire);
  return changes << 32 | (uint32_t)worker << 8 | role;
}

static inline Memo *memo_places(PointerCache *cache, uint64_t address, uint64_t terms) {
  return cache->memos[hash_place(address ^ (uint32_t)terms, MEMO_BITS - 1)];
}

static inline bool memo_is_for(const Memo *memo, uint64_t address, uint64_t terms) {
  return memo->pointer.address == address && memo->terms == terms;
}

// NULL when there is no answer that still stands.
static inline const Pointer *memo_recall(PointerCache *cache, uint64_t address, uint64_t terms,
                                         uint64_t now_ns) {
  const Memo *memo = memo_places(cache, address, terms);
  if (!memo_is_for(memo, address, terms) && !memo_is_for(++memo, address, terms))
    return NULL;
  bool stands = now_ns < memo->expires_ns &&
                memo->version_seen == atomic_load_explicit(memo->version, memory_order_acquire);
  return stands ? &memo->pointer : NULL;
}

static inline void memo_keep(PointerCache *cache, const Memo *memo) {
  Memo *places = memo_places(cache, memo->pointer.address, memo->terms);
  if (!memo_is_for(places, memo->pointer.address, memo->terms))
    places[1] = places[0];
  places[0] = *memo;
}

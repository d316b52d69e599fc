#include "shim/memory/stamp.h"

#include "shim/handles/devices.h"
#include "shim/memory/allocations.h"
#include "shim/memory/host.h"

// Nothing tells the shim of mmap, so what it learns of other addresses is trusted only this long.
#define HEARSAY_NS 500000000ULL

// How far a role is trusted decides how much is asked about an address that the index lacks.
typedef enum {
  USE_SPAN,    // the call says that there are bytes here
  USE_POINTER, // a kernel's pointer: never blamed on an old answer, and may be one past the end
  USE_WORD,    // it may be an integer, or padding
} Use;

typedef struct {
  uint64_t address, now_ns;
  Use use;
  int worker;
  PointerCache *cache;
} Question;

static const uint8_t uses[] = {
    [ROLE_SUBJECT] = USE_SPAN,     [ROLE_DESTINATION] = USE_SPAN, [ROLE_SOURCE] = USE_SPAN,
    [ROLE_ARGUMENT] = USE_POINTER, [ROLE_GUESSED] = USE_WORD,     [ROLE_NESTED] = USE_WORD,
    [ROLE_UPLOADED] = USE_WORD,
};

static bool is_live(const Allocation *allocation) {
  return allocation->size && !allocation->freed;
}

static Pointer nowhere(uint64_t address) {
  return (Pointer){
      .address = address, .kind = address ? POINTER_UNKNOWN : POINTER_NULL, .device = DEVICE_NONE};
}

static Pointer pageable(uint64_t address, uint8_t region, int worker) {
  const Device *device = device_get(worker);
  bool unreachable = device && device->lacks_pageable_access;
  return (Pointer){.address = address,
                   .kind = POINTER_PAGEABLE,
                   .flags = region | (unreachable ? POINTER_UNREACHABLE : 0),
                   .device = DEVICE_HOST};
}

static Pointer within(const Allocation *allocation, const Question *question) {
  Pointer pointer = allocation_pointer(allocation, question->address);
  uint64_t last = allocation_end(allocation) - 1;
  if (inquiry_is_unreachable(allocation, question->address < last ? question->address : last,
                             question->worker))
    pointer.flags = POINTER_UNREACHABLE;
  return pointer;
}

typedef enum { FOUND_NOTHING, FOUND_READABLE, FOUND_ALLOCATION } Found;

static Found ask(const Question *question, const Allocation *freed) {
  uint64_t page = question->address / MACHINE_PAGE;
  PageMemo scratch = {0};
  PageMemo *memo =
      question->cache ? &question->cache->pages[hash_place(page, PAGE_MEMO_BITS)] : &scratch;
  bool recent = memo->page == page && question->now_ns < memo->expires_ns;
  if (recent &&
      (question->use == USE_WORD || (question->use == USE_SPAN && memo->readable && !freed->size)))
    return memo->readable ? FOUND_READABLE : FOUND_NOTHING;
  // A pool keeps what was freed to it, so the driver would call it live.
  bool pooled = freed->size && freed->flavour == FLAVOUR_POOLED;
  Allocation allocation;
  if (!pooled && inquiry_describe(question->address, &allocation)) {
    allocations_adopt(allocation, question->address, question->now_ns);
    return FOUND_ALLOCATION;
  }
  bool readable = !pooled && machine_can_read(question->address);
  *memo = (PageMemo){page, question->now_ns + HEARSAY_NS, readable};
  return readable ? FOUND_READABLE : FOUND_NOTHING;
}

// For an address in no live allocation. The sighting is renewed if the index changes.
static Pointer investigate(const Question *question, Sighting *sighting) {
  uint64_t address = question->address;
  uint8_t region = question->use == USE_POINTER ? 0 : host_plain_region(address);
  if (region)
    return pageable(address, region, question->worker);
  bool likely_integer = question->use == USE_WORD && address < MACHINE_LOWEST_MAPPING;
  Found found =
      likely_integer && !sighting->holder.size ? FOUND_NOTHING : ask(question, &sighting->holder);
  if (found == FOUND_READABLE)
    return pageable(address, host_region(address), question->worker);
  if (found == FOUND_ALLOCATION)
    *sighting = allocations_look(address);
  if (is_live(&sighting->holder))
    return within(&sighting->holder, question);
  return sighting->holder.size ? allocation_pointer(&sighting->holder, address) : nowhere(address);
}

// The end of one buffer is often the start of something else. Only a kernel can mean the former.
static Pointer weigh_end(const Question *question, Pointer pointer, const Allocation *before) {
  if (pointer.kind == POINTER_UNKNOWN)
    return within(before, question);
  if (question->use == USE_SPAN)
    return pointer;
  if (pointer.kind == POINTER_FREED) {
    pointer.flags |= POINTER_MAY_BE_END;
  } else if (pointer.flags & POINTER_UNREACHABLE) {
    Pointer end = within(before, question);
    if (!(end.flags & POINTER_UNREACHABLE))
      return end;
  }
  return pointer;
}

Pointer stamp_anew(uint64_t address, PointerRole role, int worker, uint64_t now_ns) {
  const Question question = {address, now_ns, uses[role], worker, memo_cache()};
  uint64_t terms = memo_terms(role, worker);
  Sighting sighting = allocations_look(address);
  Pointer pointer = is_live(&sighting.holder) ? within(&sighting.holder, &question)
                                              : investigate(&question, &sighting);
  if (is_live(&sighting.before))
    pointer = weigh_end(&question, pointer, &sighting.before);
  pointer.role = role;
  bool lasting = is_live(&sighting.holder);
  bool worth_keeping = lasting || question.use == USE_WORD ||
                       (question.use == USE_SPAN && pointer.kind == POINTER_PAGEABLE);
  if (question.cache && worth_keeping)
    memo_keep(question.cache, &(Memo){pointer, terms, lasting ? UINT64_MAX : now_ns + HEARSAY_NS,
                                      sighting.version, sighting.version_seen});
  return pointer;
}

Pointer stamp_from_signal(uint64_t address) {
  Sighting sighting = allocations_look_from_signal(address);
  if (is_live(&sighting.holder))
    return allocation_pointer(&sighting.holder, address);
  if (machine_can_read(address))
    return pageable(address, host_plain_region(address), DEVICE_NONE);
  return sighting.holder.size ? allocation_pointer(&sighting.holder, address) : nowhere(address);
}

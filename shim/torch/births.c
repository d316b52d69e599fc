#include "shim/torch/births.h"

#include <errno.h>
#include <sys/mman.h>

// A TensorImpl is larger than a granule, so no two start in the same one. A small generator may
// share one with its neighbour, and then the older of the two is only forgotten.
enum { GRANULE_BITS = 7, LEAF_BITS = 19, ADDRESS_BITS = 47 };
enum { ROOT_BITS = ADDRESS_BITS - LEAF_BITS - GRANULE_BITS };

static void *_Atomic root;
static _Atomic uint32_t moves;

static __attribute__((noinline)) void *grow(void *_Atomic *link, size_t size) {
  int saved_errno = errno;
  void *present = NULL;
  void *fresh =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (fresh != MAP_FAILED) {
    madvise(fresh, size, MADV_NOHUGEPAGE);
    if (atomic_compare_exchange_strong(link, &present, fresh))
      present = fresh;
    else
      munmap(fresh, size);
  }
  errno = saved_errno;
  return present;
}

static inline void *follow(void *_Atomic *link, size_t size, bool make) {
  void *table = atomic_load_explicit(link, memory_order_acquire);
  return table || !make ? table : grow(link, size);
}

static inline Birth *place_of(const void *object, bool make) {
  uintptr_t granule = (uintptr_t)object >> GRANULE_BITS;
  if ((uintptr_t)object >> ADDRESS_BITS)
    return NULL;
  void *_Atomic *leaves = follow(&root, sizeof *leaves << ROOT_BITS, make);
  Birth *leaf =
      leaves ? follow(&leaves[granule >> LEAF_BITS], sizeof *leaf << LEAF_BITS, make) : NULL;
  return leaf ? &leaf[granule % (1U << LEAF_BITS)] : NULL;
}

static inline uint8_t owner_of(const void *object) {
  return (uint8_t)((uintptr_t)object | 1U << GRANULE_BITS);
}

static inline Birth *find(const void *object) {
  Birth *birth = place_of(object, false);
  return birth && birth->owner == owner_of(object) ? birth : NULL;
}

void births_record(const void *object, PythonStack stack) {
  Birth *birth = place_of(object, true);
  if (birth)
    *birth = (Birth){.created = stack,
                     .owner = owner_of(object),
                     .time = atomic_load_explicit(&moves, memory_order_relaxed)};
}

void births_forget(const void *object) {
  Birth *birth = find(object);
  if (birth)
    birth->owner = 0;
}

const Birth *births_find(const void *object) {
  return find(object);
}

void births_inherit(const void *source, const void *heir) {
  Birth *birth = find(heir);
  if (!birth)
    return;
  const Birth *inherited = find(source);
  *birth = inherited ? *inherited : (Birth){0};
  birth->owner = owner_of(heir);
}

void births_move(const void *source, const void *copy) {
  Birth *birth = find(copy);
  if (!birth || source == copy)
    return;
  Birth *original = find(source);
  birth->moved = birth->moved ? birth->moved : birth->created;
  birth->created = original ? original->created : 0;
  birth->copied = 0;
  birth->time = atomic_fetch_add_explicit(&moves, 1, memory_order_relaxed) + 1;
  if (original)
    original->copied = birth->moved;
}

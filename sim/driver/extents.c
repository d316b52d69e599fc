#include "sim/driver/extents.h"

#include <string.h>

static void remove_at(Extents *extents, size_t index) {
  Extent *gone = &extents->items[index];
  memmove(gone, gone + 1, (--extents->count - index) * sizeof *gone);
}

uint64_t extents_take(Extents *extents, uint64_t size) {
  for (size_t i = 0; i < extents->count; i++) {
    Extent found = extents->items[i];
    if (found.size < size)
      continue;
    extents->items[i] = (Extent){found.start + size, found.size - size};
    if (found.size == size)
      remove_at(extents, i);
    return found.start;
  }
  return 0;
}

uint64_t extents_take_highest(Extents *extents, uint64_t size) {
  for (size_t i = extents->count; i-- > 0;) {
    Extent found = extents->items[i];
    if (found.size < size)
      continue;
    extents->items[i].size -= size;
    if (found.size == size)
      remove_at(extents, i);
    return found.start + found.size - size;
  }
  return 0;
}

static void join_with_next(Extents *extents, size_t index) {
  Extent *extent = &extents->items[index];
  if (index + 1 < extents->count && extent->start + extent->size == extent[1].start) {
    extent->size += extent[1].size;
    remove_at(extents, index + 1);
  }
}

void extents_give(Extents *extents, uint64_t start, uint64_t size) {
  size_t index = extents->count;
  ARRAY_PUSH(*extents, (Extent){0});
  for (; index > 0 && extents->items[index - 1].start > start; index--)
    extents->items[index] = extents->items[index - 1];
  extents->items[index] = (Extent){start, size};
  join_with_next(extents, index);
  if (index > 0)
    join_with_next(extents, index - 1);
}

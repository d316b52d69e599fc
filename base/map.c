#include "base/map.h"

#include "base/memory.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)XXH3_64bits(key, size))
#define uthash_malloc(size) memory_resize(NULL, size)
#include <uthash.h>

struct MapEntry {
  UT_hash_handle hh;
  void *value;
  char key[];
};

static MapEntry *find(const Map *map, const void *key, size_t size) {
  MapEntry *entry;
  HASH_FIND(hh, map->first, key, size, entry);
  return entry;
}

void *map_get(const Map *map, const void *key, size_t size) {
  MapEntry *entry = find(map, key, size);
  return entry ? entry->value : NULL;
}

void *map_put(Map *map, const void *key, size_t size, void *value) {
  MapEntry *entry = find(map, key, size);
  if (!entry) {
    // The extra byte ends the key, so that a key which is text reads as a string.
    entry = memory_new(sizeof *entry + size + 1);
    memcpy(entry->key, key, size);
    HASH_ADD_KEYPTR(hh, map->first, entry->key, size, entry);
  }
  void *previous = entry->value;
  entry->value = value;
  return previous;
}

void *map_remove(Map *map, const void *key, size_t size) {
  MapEntry *entry = find(map, key, size);
  if (!entry)
    return NULL;
  void *value = entry->value;
  HASH_DEL(map->first, entry);
  free(entry);
  return value;
}

size_t map_count(const Map *map) {
  return HASH_COUNT(map->first);
}

void map_clear(Map *map, void (*release)(void *value)) {
  MapEntry *entry = map->first;
  HASH_CLEAR(hh, map->first);
  while (entry) {
    MapEntry *next = map_next(entry);
    if (release)
      release(entry->value);
    free(entry);
    entry = next;
  }
}

MapEntry *map_next(const MapEntry *entry) {
  return entry->hh.next;
}

void *map_value(const MapEntry *entry) {
  return entry->value;
}

const void *map_key(const MapEntry *entry) {
  return entry->key;
}

#include "image/parameters.h"

#include <stdlib.h>

#include "image/cubin.h"
#include "image/fit.h"
#include "image/payload.h"
#include "image/ptx_parameters.h"

// How many entries of a kind are decompressed in search of the kernel.
enum { MAX_ATTEMPTS = 4 };

typedef struct {
  ImageParameter items[IMAGE_MAX_PARAMETERS];
  int count;
  bool has_uses;
} List;

typedef struct {
  const char *kernel;
  List found, spare;
} Search;

static void read_ptx(ImagePayload text, const char *kernel, List *list) {
  list->count = text.data ? ptx_parameters(text.data, text.size, kernel, list->items) : -1;
  list->has_uses = list->count >= 0;
  free(text.data);
}

// Offsets stay the cubin's, which are the ones that the driver goes by.
static void take_uses(Search *search, ImagePayload text) {
  List *found = &search->found;
  const List *spare = &search->spare;
  read_ptx(text, search->kernel, &search->spare);
  if (spare->count != found->count)
    return;
  for (int index = 0; index < found->count; index++) {
    if (found->items[index].size != spare->items[index].size)
      return;
  }
  for (int index = 0; index < found->count; index++)
    found->items[index].use = spare->items[index].use;
  found->has_uses = true;
}

static void read_entry(Search *search, const ImageEntry *entry) {
  ImagePayload payload = image_payload(entry);
  if (entry->target.kind == IMAGE_PTX) {
    read_ptx(payload, search->kernel, &search->found);
    return;
  }
  const uint8_t *cubin = (const uint8_t *)payload.data;
  search->found.count = cubin_parameters(cubin, payload.size, search->kernel, search->found.items);
  if (search->found.count > 0)
    take_uses(search, cubin_ptx(cubin, payload.size));
  free(payload.data);
}

static void search_entries(Search *search, const Image *image, ImageKind kind) {
  ImageCursor cursor = {0};
  ImageEntry entry;
  const List *found = &search->found;
  for (int attempts = 0; attempts < MAX_ATTEMPTS && image_next_entry(image, &cursor, &entry);) {
    if (entry.target.kind != kind)
      continue;
    attempts++;
    if (found->count < 0)
      read_entry(search, &entry);
    else if (kind == IMAGE_PTX && found->count > 0 && !found->has_uses)
      take_uses(search, image_payload(&entry));
  }
}

int image_parameters(const Image *image, const char *kernel, unsigned arch,
                     ImageParameter *parameters, size_t capacity) {
  Search *search = kernel && *kernel ? calloc(1, sizeof *search) : NULL;
  if (!search)
    return -1;
  search->kernel = kernel;
  search->found.count = -1;

  ImageEntry entry;
  ImageFit fit = image_choose_entry(image, arch, IMAGE_ANY_DRIVER, &entry);
  bool chosen = fit == IMAGE_FIT_NATIVE || fit == IMAGE_FIT_JIT;
  if (chosen)
    read_entry(search, &entry);
  else
    search_entries(search, image, IMAGE_CUBIN);
  if (!chosen || search->found.count > 0)
    search_entries(search, image, IMAGE_PTX);

  int count = search->found.count;
  for (int index = 0; index < count && (size_t)index < capacity; index++)
    parameters[index] = search->found.items[index];
  free(search);
  return count;
}

#include "shim/kernels/images.h"

#include "shim/stack/objects.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COPY_BUDGET = 16 << 20 };

static _Atomic size_t copied_bytes;

static char *describe(const Image *image) {
  ImageContents contents = {0};
  image_contents(image, &contents);
  return strdup(image_describe(&contents).text);
}

static void keep_copy(KeptImage *kept, Image image) {
  if (image.kind == IMAGE_UNKNOWN || copied_bytes + image.size > COPY_BUDGET)
    return;
  char *copy = malloc(image.size + 1);
  if (!copy)
    return;
  memcpy(copy, image.data, image.size);
  copy[image.size] = '\0';
  copied_bytes += image.size;
  kept->copy = copy;
  kept->image = (Image){image.kind, (const uint8_t *)copy, image.size};
}

KeptImage kept_image_from_memory(Image image) {
  if (image.kind == IMAGE_UNKNOWN)
    return (KeptImage){0};
  objects_refresh();
  KeptImage kept = {objects_path((uintptr_t)image.data), describe(&image)};
  // PTX may have been composed in a static buffer, so only binaries are left in place.
  if (kept.file && image.kind != IMAGE_PTX)
    kept.image = image;
  else
    keep_copy(&kept, image);
  return kept;
}

// Read and not mapped, since a mapped file that shrinks would give the host SIGBUS.
static char *read_file(const char *path, size_t *size) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0)
    return NULL;
  struct stat status;
  bool fits =
      fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size < IMAGE_MAX_SIZE;
  char *bytes = fits ? calloc(1, status.st_size + 1) : NULL;
  ssize_t got;
  *size = 0;
  while (bytes && (got = read(file, bytes + *size, status.st_size - *size)) > 0)
    *size += got;
  close(file);
  return bytes;
}

KeptImage kept_image_from_file(const char *path) {
  KeptImage kept = {.file = realpath(path, NULL)};
  if (!kept.file)
    kept.file = strdup(path);
  size_t size;
  char *bytes = read_file(path, &size);
  if (bytes) {
    Image image = image_from_bytes(bytes, size);
    kept.description = describe(&image);
    keep_copy(&kept, image);
  }
  free(bytes);
  return kept;
}

void kept_image_release(KeptImage *kept) {
  if (kept->copy)
    copied_bytes -= kept->image.size;
  free(kept->copy);
  free(kept->file);
  free(kept->description);
  *kept = (KeptImage){0};
}

const Image *kept_image_bytes(const KeptImage *kept) {
  if (!kept->image.data)
    return NULL;
  if (kept->copy)
    return &kept->image;
  objects_refresh();
  char *file = objects_path((uintptr_t)kept->image.data);
  bool still_there = file && strcmp(file, kept->file) == 0;
  free(file);
  return still_there ? &kept->image : NULL;
}

ImageCompiler kept_image_compiler(KeptImage *kept) {
  if (!kept->compiler_known) {
    const Image *image = kept_image_bytes(kept);
    if (image)
      kept->compiler = image_compiler(image);
    kept->compiler_known = true;
  }
  return kept->compiler;
}

// What the shim keeps of a GPU binary, so that it can describe a kernel at its first launch.
#pragma once

#include "image/fit.h"
#include "image/payload.h"

#include <stdatomic.h>

typedef struct {
  char *file;        // that holds the image, or NULL
  char *description; // or NULL
  Image image;       // with NULL for its data when it was not kept
  void *copy;
  ImageCompiler compiler;
  atomic_bool compiler_known;
} KeptImage;

// The program may free its image after loading it. One that lies in a loaded file is left there,
// and others are copied while a budget lasts.
KeptImage kept_image_from_memory(Image image);
KeptImage kept_image_from_file(const char *path);
void kept_image_release(KeptImage *kept);

// NULL when the bytes were not kept, or went with their library.
const Image *kept_image_bytes(const KeptImage *kept);
ImageCompiler kept_image_compiler(KeptImage *kept);

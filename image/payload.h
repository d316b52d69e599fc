// The code inside an image's entry: decompressed, or the PTX that a cubin carries for debuggers.
#pragma once

#include "image/image.h"

// A copy on the heap, followed by a NUL that `size` leaves out. The caller frees `data`, which is
// NULL on failure.
typedef struct {
  char *data;
  size_t size;
} ImagePayload;

// Fails on damaged data, past IMAGE_MAX_SIZE, and without memory.
ImagePayload image_payload(const ImageEntry *entry);

// An entry's PTX as text: its own, or the one in a cubin built with -lineinfo or -G.
ImagePayload image_ptx(const ImageEntry *entry);

typedef struct {
  char text[24];
} ImageCompiler;

// The version of the toolkit that built the image, such as "13.0.88", or "" if it does not tell.
// Decompresses two entries at most.
ImageCompiler image_compiler(const Image *image);

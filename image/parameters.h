// A kernel's parameters as its image declares them.
#pragma once

#include "image/image.h"

enum {
  IMAGE_MAX_PARAMETERS = 1024,
  IMAGE_MAX_PARAMETER_BYTES = 32768,
};

// What the PTX shows of a parameter. A cubin shows nothing.
typedef enum {
  IMAGE_USE_UNKNOWN,
  IMAGE_USE_POINTER,
  IMAGE_USE_INTEGER, // no address: a count, an offset
  IMAGE_USE_FLOAT,   // declared as .f32 or .f64
} ImageUse;

typedef struct {
  uint32_t offset, size;
  ImageUse use;
} ImageParameter;

// Finds `kernel`, by its name as in the image, and fills up to `capacity` parameters. Returns how
// many it has, or -1 if it is not there or cannot be read. Of a fatbin, this decompresses the
// entry that a GPU of `arch` would run and, for the uses, a PTX entry with the same layout; an
// `arch` of 0 takes any. The work grows with the image, so keep the answer.
int image_parameters(const Image *image, const char *kernel, unsigned arch,
                     ImageParameter *parameters, size_t capacity);

// nvcc's output for kernels.cu, by the names in CMakeLists.txt.
#pragma once

#include "image/image.h"

// The bytes are followed by a NUL that `size` leaves out. The caller frees them.
typedef struct {
  uint8_t *bytes;
  size_t size;
  Image image;
} Sample;

Sample sample_load(const char *name);

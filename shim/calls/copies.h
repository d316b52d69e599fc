// Describes copies and memsets, for their own decoders and for those of graph nodes.
#pragma once

#include "shim/calls/traced.h"

#include <cuda.h>

// `position` is that of the argument that holds the description.
void copy_describe_3d(Traced *call, const CUDA_MEMCPY3D *copy, int position);

typedef struct {
  uint64_t address, pitch, row_bytes, rows;
} Fill;

void memset_describe(Traced *call, Fill fill, int position);

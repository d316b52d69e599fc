// Copies and fills as work: checking their extents when they are asked for, and moving the bytes
// when their turn comes.
#pragma once

#include "sim/driver/stream.h"

// One side of a copy, or the target of a fill.
typedef struct {
  uint64_t address, row_pitch, layer_pitch;
  bool pageable;
  bool on_host; // pageable, pinned or managed
} Side;

typedef struct {
  Work work;
  CUDA_MEMCPY3D description;
  Side source, target;
  void *staged; // a copy of a pageable source, or NULL
} CopyWork;

typedef struct {
  Work work;
  CUDA_MEMSET_NODE_PARAMS description;
  Side target;
} FillWork;

CUresult transfer_new_copy(Context *context, const CUDA_MEMCPY3D *description, Work **work);
CUresult transfer_new_fill(Context *context, const CUDA_MEMSET_NODE_PARAMS *description,
                           Work **work);

// Checks and submits one. Each waits where NVIDIA's "API synchronization behavior" says so.
CUresult transfer_copy(const CUDA_MEMCPY3D *description, CUstream handle, bool asynchronous);
CUresult transfer_fill(const CUDA_MEMSET_NODE_PARAMS *description, CUstream handle,
                       bool asynchronous);
// Submits a copy that transfer_new_copy has checked.
CUresult transfer_submit_copy(Stream *stream, Work *work, bool asynchronous);

// Describes launches, for their own decoders and for those of graph nodes.
#pragma once

#include "shim/calls/traced.h"
#include "shim/kernels/kernels.h"

typedef struct {
  uint64_t function;
  uint32_t shape[LAUNCH_FUNCTION]; // the grid, the block and the shared bytes
  void **each, **extra;
} Launch;

// Of CUDA_KERNEL_NODE_PARAMS, CUlaunchConfig and CUDA_LAUNCH_PARAMS, which all begin alike.
#define LAUNCH_SHAPE(of)                                                              \
  {                                                                                   \
    (of)->gridDimX, (of)->gridDimY, (of)->gridDimZ, (of)->blockDimX, (of)->blockDimY, \
        (of)->blockDimZ, (of)->sharedMemBytes                                         \
  }

// The call's context must be the one that runs it. `kernel` may be NULL.
void launch_describe(Traced *call, const Launch *launch, Kernel *kernel);

// Finishes a kernel's or a graph's launch: sets the value at `watch`, and records the call.
void launch_leave(Traced *call, int watch);

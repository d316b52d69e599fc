// One GPU's primary context and kernels. All work goes to the context's default stream. The driver
// must have been started, and a call that fails ends the program.
#pragma once

#include "engine/devices.h"
#include "kernels/kernels.h"

#include <cuda.h>
#include <stddef.h>

typedef struct {
  char name[96];
  int architecture; // 89 for sm_89.
  size_t memory;
} GpuDescription;

// Needs no context.
GpuDescription gpu_describe(Device device);

void gpu_open(Device device);
// Waits for the GPU's work first, so that no fault goes unreported.
void gpu_close(Device device);

// Makes the device's context current.
void gpu_use(Device device);
CUcontext gpu_context(Device device);
size_t gpu_free_memory(Device device);

// Launches at least `threads` threads of the kernel's instance for __half or for float.
void gpu_launch(Device device, Kernel kernel, bool half, int threads, void **arguments);

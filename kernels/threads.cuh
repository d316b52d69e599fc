// Where a thread stands in a launch. Every launch is a row of blocks of BLOCK_THREADS threads.
#pragma once

#include "kernels/contract.h"

constexpr unsigned ALL_LANES = 0xffffffffU;

__device__ inline int thread_index() {
  return blockIdx.x * BLOCK_THREADS + threadIdx.x;
}

__device__ inline int warp_index() {
  return blockIdx.x * (BLOCK_THREADS / WARP_LANES) + threadIdx.x / WARP_LANES;
}

__device__ inline int lane_index() {
  return threadIdx.x % WARP_LANES;
}

// Kernels whose results test_compiled.c works out again in C.
#include <assert.h>
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdio.h>

__device__ __noinline__ unsigned fibonacci(unsigned n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

__device__ unsigned square(unsigned n) {
  return n * n;
}

__device__ unsigned (*functions[])(unsigned) = {fibonacci, square};
__constant__ unsigned primes[] = {2, 3, 5, 7};

extern "C" {

__global__ void calls(unsigned *out) {
  unsigned table[12];
  for (unsigned i = 0; i < 12; i++)
    table[i] = functions[threadIdx.x % 2](i);
  out[threadIdx.x] = table[threadIdx.x % 12] + primes[threadIdx.x % 4];
}

__global__ void mathematics(float *out) {
  float x = threadIdx.x * 0.37f + 0.1f;
  out += 4 * threadIdx.x;
  out[0] = expf(x) + logf(x) + sqrtf(x) + tanhf(x) + powf(x, 1.5f);
  out[1] = sin(x * 1e9) + erf((double)x) + log((double)x) + 2;
  __half2 pair = __floats2half2_rn(threadIdx.x, 2);
  out[2] = __low2float(__hfma2(pair, pair, pair));
  out[3] = __bfloat162float(__float2bfloat16(threadIdx.x) * __float2bfloat16(3));
}

__global__ void block_sum(unsigned *out) {
  extern __shared__ unsigned partial[];
  unsigned sum = threadIdx.x;
  for (int step = 16; step; step /= 2)
    sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0)
    partial[threadIdx.x / 32] = sum;
  out[1] = __syncthreads_count(threadIdx.x % 3 == 0);
  if (threadIdx.x < blockDim.x / 32)
    atomicAdd(out, partial[threadIdx.x]);
}

__global__ void locked_count(unsigned *out) {
  while (atomicCAS(out + 1, 0, 1)) {
  }
  *(volatile unsigned *)out = *(volatile unsigned *)out + 1;
  __threadfence();
  atomicExch(out + 1, 0);
}

__global__ void grid_barrier(unsigned *out) {
  atomicAdd(out, 1);
  cooperative_groups::this_grid().sync();
  out[1 + blockIdx.x] = *out;
}

__global__ void complain(unsigned *out) {
  printf("%d %5.2f %s %llx%%\n", -7, 1.5, "text", 1ull << 40);
  assert(*out == 1);
}
}

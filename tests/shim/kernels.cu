// Kernels for the shim's tests. Each runs as one thread.
#include "tests/shim/operands.h"

// Typed by its mangled name.
__global__ void typed(float *out, const int *in, long count, float factor) {
  if (count < 0)
    *out = *in * factor;
}

extern "C" {

__device__ int counter[4];
__managed__ int shared_counter;

// Typed only by what its PTX does. With a count of 0 it touches nothing.
__global__ void store(int *out, unsigned long long count) {
  for (unsigned i = 0; i < count; i++)
    out[i] = counter[0] + shared_counter;
}

// Its PTX says nothing of the word.
__global__ void ignore(void *) {}

__global__ void by_value(int wanted, Operands operands) {
  if (wanted)
    *operands.second = *operands.first;
}

__global__ void spin(volatile int *until) {
  while (!*until) {
  }
}
}

// A program on cudart, which prints what each call gives.
#include <cuda_runtime_api.h>
#include <stdio.h>

#define SHOW(call) printf("%s: %s\n", #call, cudaGetErrorName(call))

int main(void) {
  int version = 0, count = -1;
  void *buffer = NULL;
  SHOW(cudaGetDeviceCount(&count)); // starts CUDA
  SHOW(cudaDriverGetVersion(&version));
  SHOW(cudaMalloc(&buffer, 1));
  SHOW(cudaDeviceSynchronize());
  printf("driver %d, %d devices\n", version, count);
  return buffer ? 0 : 7;
}

#include "tests/compare/library.h"

#include <stdlib.h>

static void must(CUresult result) {
  if (result != CUDA_SUCCESS)
    abort();
}

void cublasStandIn(CUfunction kernel, CUdeviceptr buffer) {
  static CUdeviceptr workspace;
  int major, count = 1;
  must(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
  if (major > 7 && !workspace)
    must(cuMemAlloc(&workspace, 1024));
  if (major > 7)
    must(cuMemsetD8(workspace, 0, 1024));
  void *arguments[] = {&buffer, &buffer, &count};
  for (int pass = 6; pass < major; pass++)
    must(cuLaunchKernel(kernel, 1, 1, 1, major, 1, 1, 0, NULL, arguments, NULL));
}

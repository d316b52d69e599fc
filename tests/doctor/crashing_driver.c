// A driver that gives its version and then crashes, as a half-installed one can.
#include <signal.h>
#include <stdio.h>

#pragma GCC visibility push(default)
#include <cuda.h>

CUresult cuDriverGetVersion(int *driverVersion) {
  *driverVersion = 12040;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned Flags) {
  (void)Flags;
  puts("last words");
  (void)fflush(stdout);
  (void)raise(SIGSEGV);
  return CUDA_SUCCESS;
}

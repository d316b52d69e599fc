#include "tests/unit/sim/fixture.h"

#include <stdlib.h>

CUcontext contexts[2];

static CUfunction adders[2];
static volatile int gate;

int fixture_start(UNUSED void **state) {
  setenv("DEVTRACE_SIM", "memory=64M", 1);
  unsetenv("CUDA_VISIBLE_DEVICES");
  OK(cuInit(0));
  for (int device = 1; device >= 0; device--) {
    OK(cuDevicePrimaryCtxRetain(&contexts[device], device));
    OK(cuCtxSetCurrent(contexts[device]));
    adders[device] = NULL;
  }
  return 0;
}

int fixture_end(UNUSED void **state) {
  gate = 1; // or a test that failed halfway would hang here
  OK(cuDevicePrimaryCtxRelease_v2(0));
  OK(cuDevicePrimaryCtxRelease_v2(1));
  return 0;
}

CUfunction load_kernel(const char *name) {
  CUmodule module;
  CUfunction kernel;
  OK(cuModuleLoad(&module, IMAGES "kernels.ptx"));
  OK(cuModuleGetFunction(&kernel, module, name));
  return kernel;
}

CUresult launch(CUfunction kernel, CUstream stream, void **arguments) {
  return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL);
}

CUresult launch_add(CUstream stream, CUdeviceptr target, CUdeviceptr source, int amount) {
  CUdevice device;
  OK(cuCtxGetDevice(&device));
  if (!adders[device])
    adders[device] = load_kernel("add");
  return launch(adders[device], stream, (void *[]){&target, &source, &amount});
}

CUdeviceptr device_word(int value) {
  CUdeviceptr address;
  OK(cuMemAlloc_v2(&address, sizeof value));
  OK(cuMemcpyHtoD_v2(address, &value, sizeof value));
  return address;
}

int read_word(CUdeviceptr address) {
  int value;
  OK(cuMemcpyDtoH_v2(&value, address, sizeof value));
  return value;
}

volatile int *pinned_word(void) {
  void *word;
  OK(cuMemAllocHost_v2(&word, sizeof(uint64_t)));
  return word;
}

CUstream new_stream(unsigned flags) {
  CUstream stream;
  OK(cuStreamCreate(&stream, flags));
  return stream;
}

CUevent new_event(void) {
  CUevent event;
  OK(cuEventCreate(&event, 0));
  return event;
}

volatile int *hold(CUstream stream) {
  gate = 0;
  OK(cuMemHostRegister_v2((void *)&gate, sizeof gate, 0));
  OK(cuStreamWaitValue32_v2(stream, (uintptr_t)&gate, 1, CU_STREAM_WAIT_VALUE_EQ));
  return &gate;
}

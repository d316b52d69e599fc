// The CUDA driver, loaded at run time as the CUDA Runtime loads it, so that `train` starts on a
// machine that has none.
#pragma once

#include <cuda.h>

#define DRIVER_CALLS(X)        \
  X(cuCtxSetCurrent)           \
  X(cuCtxSynchronize)          \
  X(cuDeviceGet)               \
  X(cuDeviceGetAttribute)      \
  X(cuDeviceGetCount)          \
  X(cuDeviceGetName)           \
  X(cuDevicePrimaryCtxRelease) \
  X(cuDevicePrimaryCtxRetain)  \
  X(cuDeviceTotalMem)          \
  X(cuGetErrorName)            \
  X(cuGetErrorString)          \
  X(cuInit)                    \
  X(cuLaunchKernel)            \
  X(cuMemAlloc)                \
  X(cuMemFree)                 \
  X(cuMemGetInfo)              \
  X(cuMemcpyDtoD)              \
  X(cuMemcpyDtoH)              \
  X(cuMemcpyHtoD)              \
  X(cuMemcpyPeer)              \
  X(cuMemsetD8)                \
  X(cuModuleGetFunction)       \
  X(cuModuleLoadData)          \
  X(cuModuleUnload)

typedef struct {
#define DRIVER_MEMBER(call) __typeof__(call) *(call);
  DRIVER_CALLS(DRIVER_MEMBER)
#undef DRIVER_MEMBER
} Driver;

extern Driver driver;

// Loads and initialises the driver. Returns NULL, or the reason that it cannot be used, which the
// caller frees.
char *driver_start(void);

// Ends the program, naming the call and the error, unless `result` is success.
void driver_check(const char *call, CUresult result);

#define DRIVER_CALL(call, ...) driver_check(#call, driver.call(__VA_ARGS__))

// Names one device buffer. It needs no CUDA header, and opens the driver by the name that Numba
// uses.
#include <devtrace.h>
#include <dlfcn.h>

int main(void) {
  void *driver = dlopen("libcuda.so", RTLD_NOW), *context, *weights;
  if (!driver)
    return 1;
  int (*start)(unsigned) = dlsym(driver, "cuInit");
  int (*retain)(void **, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
  int (*choose)(void *) = dlsym(driver, "cuCtxSetCurrent");
  int (*allocate)(void **, size_t) = dlsym(driver, "cuMemAlloc_v2");
  if (start(0) || retain(&context, 0) || choose(context) || allocate(&weights, 256))
    return 2;
  devtrace_name(weights, 256, "the.weights");
  return dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetErrorName") !=
         dlsym(driver, "cuGetErrorName");
}

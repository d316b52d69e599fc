#include "engine/gpu.h"

#include "engine/driver.h"
#include "engine/faults.h"
#include "kernels/contract.h"

typedef struct {
  CUdevice handle;
  CUcontext context;
  CUmodule module;
  CUfunction functions[KERNEL_COUNT][2]; // By kernel, then by `half`.
} Gpu;

static Gpu gpus[DEVICE_LIMIT];
static CUcontext current;

GpuDescription gpu_describe(Device device) {
  GpuDescription description = {0};
  CUdevice handle = 0;
  int major = 0, minor = 0;
  DRIVER_CALL(cuDeviceGet, &handle, device);
  DRIVER_CALL(cuDeviceGetName, description.name, sizeof description.name, handle);
  DRIVER_CALL(cuDeviceTotalMem, &description.memory, handle);
  DRIVER_CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle);
  DRIVER_CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle);
  description.architecture = major * 10 + minor;
  return description;
}

static void load_kernels(Gpu *gpu, const void *image) {
  DRIVER_CALL(cuModuleLoadData, &gpu->module, image);
  for (Kernel kernel = 0; kernel < KERNEL_COUNT; kernel++)
    for (int half = 0; half < 2; half++)
      DRIVER_CALL(cuModuleGetFunction, &gpu->functions[kernel][half], gpu->module,
                  kernels_name(kernel, half));
}

void gpu_open(Device device) {
  Gpu *gpu = &gpus[device];
  DRIVER_CALL(cuDeviceGet, &gpu->handle, device);
  DRIVER_CALL(cuDevicePrimaryCtxRetain, &gpu->context, gpu->handle);
  gpu_use(device);
  const void *image = kernels_image();
  if (fault_is(FAULT_WRONG_ARCH))
    image = kernels_image_unfit_for(gpu_describe(device).architecture);
  load_kernels(gpu, image); // fault: wrong-arch
}

void gpu_close(Device device) {
  Gpu *gpu = &gpus[device];
  gpu_use(device);
  DRIVER_CALL(cuCtxSynchronize);
  DRIVER_CALL(cuModuleUnload, gpu->module);
  DRIVER_CALL(cuCtxSetCurrent, NULL);
  DRIVER_CALL(cuDevicePrimaryCtxRelease, gpu->handle);
  current = NULL;
  *gpu = (Gpu){0};
}

void gpu_use(Device device) {
  if (current == gpus[device].context)
    return;
  current = gpus[device].context;
  DRIVER_CALL(cuCtxSetCurrent, current);
}

CUcontext gpu_context(Device device) {
  return gpus[device].context;
}

size_t gpu_free_memory(Device device) {
  size_t free_bytes = 0, total_bytes = 0;
  gpu_use(device);
  DRIVER_CALL(cuMemGetInfo, &free_bytes, &total_bytes);
  return free_bytes;
}

void gpu_launch(Device device, Kernel kernel, bool half, int threads, void **arguments) {
  CUfunction function = gpus[device].functions[kernel][half];
  int blocks = divide_up(threads, BLOCK_THREADS);
  gpu_use(device);
  DRIVER_CALL(cuLaunchKernel, function, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, NULL, arguments,
              NULL);
}

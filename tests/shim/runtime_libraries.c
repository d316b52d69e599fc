// The part of runtime.c that turns modules into libraries.
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

enum { IMAGE_LIMIT = 1 << 20, FATBIN_MAGIC = 0xBA55ED50, WRAPPER_MAGIC = 0x466243B1 };

// What nvcc puts before a fatbin, and cudart hands to the driver.
typedef struct {
  unsigned magic, version;
  const void *fatbin, *unused;
} Wrapper;

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  Wrapper wrapper = {WRAPPER_MAGIC, 1, image};
  const void *code = *(const unsigned *)image == FATBIN_MAGIC ? &wrapper : image;
  return cuLibraryLoadData((CUlibrary *)module, code, NULL, NULL, 0, NULL, NULL, 0);
}

// The image is never freed, as one that is part of a program would not be.
CUresult cuModuleLoad(CUmodule *module, const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file)
    return CUDA_ERROR_FILE_NOT_FOUND;
  char *image = calloc(1, IMAGE_LIMIT);
  size_t size = image ? fread(image, 1, IMAGE_LIMIT - 1, file) : 0;
  fclose(file);
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc)
  return size ? cuModuleLoadData(module, image) : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return cuLibraryGetKernel((CUkernel *)function, (CUlibrary)module, name);
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
  return cuLibraryGetGlobal(address, size, (CUlibrary)module, name);
}

CUresult cuModuleUnload(CUmodule module) {
  return cuLibraryUnload((CUlibrary)module);
}

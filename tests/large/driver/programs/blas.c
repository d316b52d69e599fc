// A program on cuBLAS, which carries a static cudart of its own.
#include <stdio.h>

int cublasCreate_v2(void **handle);

int main(void) {
  void *handle;
  int status = cublasCreate_v2(&handle); // starts CUDA
  printf("cublasCreate: %d\n", status);
  return status ? 7 : 0;
}

// Another preloaded tool, which wraps cuInit and finds the real one through the driver's handle.
#include <dlfcn.h>
#include <stdio.h>

__attribute__((visibility("default"))) int cuInit(unsigned flags) {
  fprintf(stderr, "the neighbour saw cuInit\n");
  return ((int (*)(unsigned))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))(flags);
}

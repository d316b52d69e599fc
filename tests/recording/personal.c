// A program full of its owner's details, for test_redaction.py to build in a home folder. It has
// its own declarations so that it needs no toolkit.
#include <devtrace.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuCtxSynchronize(void);
int cuMemAlloc_v2(void **address, size_t size);
int cuMemsetD8_v2(void *address, unsigned char value, size_t count);
int cuModuleLoad(void **module, const char *path);
int cuModuleLoadData(void **module, const void *image);
int cuModuleGetFunction(void **function, void *module, const char *name);
int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                   void *stream, void **arguments, void **extra);

static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                          ".visible .entry zelda_kernel() { trap; }\n";

static void *named(const char *name) {
  void *buffer;
  cuMemAlloc_v2(&buffer, 64);
  devtrace_name(buffer, 64, name);
  return buffer;
}

static void overrun_by_zelda(const char *name) {
  cuMemsetD8_v2(named(name), 0, 65); // Zelda: see /scratch/moonshot/notes.txt on gannet7
}

int main(int count, char **words) {
  void *context, *module, *function;
  char host[256], folder[4096], line[4096];
  if (count != 3 || gethostname(host, sizeof host) != 0 || !getcwd(folder, sizeof folder))
    return 2;
  snprintf(line, sizeof line, "%s %s %s", words[0], words[1], words[2]);
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  named(host);
  named(folder);
  named(line);
  named(getenv("PYTORCH_CUDA_ALLOC_CONF"));
  named("~/moonshot/runs");
  named("file:///home/otherperson/cache");
  cuModuleLoad(&module, "/home/zelda/moonshot/missing.cubin");
  cuModuleLoadData(&module, ptx);
  overrun_by_zelda("/home/zelda/moonshot/weights.bin");
  cuModuleGetFunction(&function, module, "zelda_kernel");
  cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
  return cuCtxSynchronize() != 0;
}

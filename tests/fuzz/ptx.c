// The simulator's parser and decoder, and a first step of whatever they accept.
#include "sim/ptx/ptx.h"
#include "tests/fuzz/fuzz.h"

enum { MEMORY_START = 1 << 20, MEMORY_SIZE = 1 << 12, PARAMETERS = 16, THREADS = 33 };

static _Alignas(256) char memory[MEMORY_SIZE];

static bool resolve(__attribute__((unused)) void *context, uint64_t address, PtxRange *range) {
  *range = (PtxRange){MEMORY_START, sizeof memory, memory, true};
  return address - MEMORY_START < sizeof memory;
}

static void start(const PtxKernel *kernel) {
  uint64_t parameters[PARAMETERS];
  for (size_t i = 0; i < PARAMETERS; i++)
    parameters[i] = MEMORY_START;
  PtxLaunch launch = {.grid = {1, 1, 1},
                      .block = {THREADS, 1, 1},
                      .parameters = parameters,
                      .parameter_size = sizeof parameters,
                      .host.resolve = resolve};
  PtxError error;
  PtxRun *run = ptx_run_new(kernel, &launch, &error);
  if (!run)
    return;
  ptx_run_step(run, &error);
  ptx_run_free(run);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  PtxError error = {0};
  PtxModule *module = ptx_module_parse((const char *)data, size, &error);
  fuzz_require(module || *error.message);
  if (!module)
    return 0;
  memset(memory, 0, sizeof memory);
  for (size_t i = 0; i < ptx_variable_count(module); i++)
    ptx_variable_at(module, i)->address = MEMORY_START;
  for (size_t i = 0; i < ptx_variable_count(module); i++)
    if (ptx_variable_at(module, i)->size <= sizeof memory)
      ptx_variable_initialize(ptx_variable_at(module, i), memory);
  for (size_t i = 0; i < ptx_kernel_count(module); i++)
    start(ptx_kernel_at(module, i));
  ptx_module_free(module);
  return 0;
}

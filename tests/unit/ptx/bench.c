#include "tests/unit/ptx/bench.h"

#include <stdlib.h>
#include <string.h>

enum { VARIABLE_ALIGNMENT = 256, DYNAMIC_SHARED_BYTES = 1024, MOST_STEPS = 1500 };

Bench bench;

static bool resolve(void *context, uint64_t address, PtxRange *range) {
  *range = (PtxRange){BENCH_ADDRESS, sizeof bench.words, context, true};
  return address - range->start < range->size;
}

static void print(void *context, const char *text, size_t length, bool is_assert) {
  (void)context;
  text_append(&bench.printed, "%s%.*s", is_assert ? "!" : "", (int)length, text);
}

int bench_release(void **state) {
  (void)state;
  ptx_module_free(bench.module);
  bench.module = NULL;
  free(text_take(&bench.printed));
  return 0;
}

bool bench_load(const char *text) {
  bench_release(NULL);
  bench.module = ptx_module_parse(text, strlen(text), &bench.error);
  if (!bench.module)
    return false;
  uint64_t offset = sizeof bench.words / 2;
  for (size_t index = 0; index < ptx_variable_count(bench.module); index++) {
    PtxVariable *variable = ptx_variable_at(bench.module, index);
    variable->address = BENCH_ADDRESS + offset;
    offset += (variable->size / VARIABLE_ALIGNMENT + 1) * VARIABLE_ALIGNMENT;
    if (offset > sizeof bench.words)
      return false;
  }
  for (size_t index = 0; index < ptx_variable_count(bench.module); index++) {
    const PtxVariable *variable = ptx_variable_at(bench.module, index);
    ptx_variable_initialize(variable, (char *)bench.words + (variable->address - BENCH_ADDRESS));
  }
  return true;
}

PtxStatus bench_run(const char *kernel, unsigned blocks, unsigned threads) {
  uint64_t address = BENCH_ADDRESS;
  PtxLaunch launch = {{blocks, 1, 1}, {threads, 1, 1},   DYNAMIC_SHARED_BYTES,         &address,
                      sizeof address, bench.cooperative, {bench.words, resolve, print}};
  const PtxKernel *found = ptx_kernel_find(bench.module, kernel);
  assert_non_null(found);
  PtxRun *run = ptx_run_new(found, &launch, &bench.error);
  PtxStatus status = run ? PTX_RUNNING : bench.error.status;
  for (unsigned step = 0; step < MOST_STEPS && status == PTX_RUNNING; step++)
    status = ptx_run_step(run, &bench.error);
  ptx_run_free(run);
  return status;
}

PtxStatus bench_run_statements(const char *statements, unsigned threads) {
  char *text = text_format(
      BENCH_HEADER
      ".entry k(.param .u64 p) {\n"
      ".reg .b64 %%out, %%d<5>; .reg .b32 %%r<5>; .reg .b16 %%h<5>; .reg .pred %%p<5>;\n"
      "ld.param.u64 %%out, [p]; mov.u32 %%r0, %%tid.x; mad.wide.u32 %%out, %%r0, 8, %%out;\n"
      "%s\nst.u64 [%%out], %%d1; }",
      statements);
  bool loaded = bench_load(text);
  free(text);
  return loaded ? bench_run("k", 1, threads) : bench.error.status;
}

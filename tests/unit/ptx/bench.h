// A small stand-in for the driver: one block of device memory, and one module at a time.
#pragma once

#include "base/text.h"
#include "sim/ptx/ptx.h"
#include "tests/unit/unit.h"

enum { BENCH_WORDS = 1 << 16 };

#define BENCH_ADDRESS UINT64_C(0x7f0000000000)
#define BENCH_HEADER ".version 8.0\n.target sm_80\n.address_size 64\n"

typedef struct {
  union {
    uint32_t words[BENCH_WORDS];
    uint64_t wide[BENCH_WORDS / 2];
    float reals[BENCH_WORDS];
  };

  PtxModule *module;
  PtxError error;
  Text printed;
  bool cooperative;
} Bench;

extern Bench bench;

// Replaces the module, and places its variables in the upper half of the memory.
bool bench_load(const char *text);
// The kernel's one parameter is the address of the memory. A kernel that never ends is cancelled,
// which gives PTX_RUNNING.
PtxStatus bench_run(const char *kernel, unsigned blocks, unsigned threads);
// Runs statements in a kernel where %out is the thread's own 8 bytes and %r0 its index. Each
// thread then stores %d1.
PtxStatus bench_run_statements(const char *statements, unsigned threads);
int bench_release(void **state);

// What the driver's tests share. Each test starts with both primary contexts fresh, and the first
// one current.
#pragma once

#include "tests/unit/unit.h"

// The tests call each ABI version by its exported name.
#include "sim/driver/api.h"

#define OK(call) assert_int_equal((call), CUDA_SUCCESS)
#define FAILS(call, error) assert_int_equal((call), CUDA_ERROR_##error)
#define DRIVER_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_start, fixture_end)

enum { MIB = 1 << 20, DEVICE_BYTES = 64 * MIB };

extern CUcontext contexts[2];

int fixture_start(void **state);
int fixture_end(void **state);

// A kernel of kernels.cu, in a new module of the current context.
CUfunction load_kernel(const char *name);
CUresult launch(CUfunction kernel, CUstream stream, void **arguments);
// One thread that sets *target to *source + amount.
CUresult launch_add(CUstream stream, CUdeviceptr target, CUdeviceptr source, int amount);

CUdeviceptr device_word(int value);
int read_word(CUdeviceptr address);
volatile int *pinned_word(void);
CUstream new_stream(unsigned flags);
CUevent new_event(void);

// Holds a stream back until the word that it returns is set to 1. Once a test.
volatile int *hold(CUstream stream);

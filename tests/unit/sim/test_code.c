#include "base/memory.h"
#include "tests/unit/sim/fixture.h"

#include <string.h>

#define HEADER(version, arch) ".version " version "\n.target sm_" arch "\n.address_size 64\n"
#define EMPTY_KERNEL ".visible .entry nothing(.param .u64 unused) { ret; }\n"

static int add_one_with(CUfunction add) {
  CUdeviceptr word = device_word(1);
  int one = 1;
  OK(launch(add, NULL, (void *[]){&word, &word, &one}));
  return read_word(word);
}

TEST(ptx_runs_from_text_from_a_fatbin_and_from_a_cubin_with_line_numbers) {
  const char *files[] = {IMAGES "kernels.ptx", IMAGES "kernels.fatbin", IMAGES "lineinfo.cubin"};
  for (size_t i = 0; i < COUNT_OF(files); i++) {
    CUmodule module;
    CUfunction add;
    OK(cuModuleLoad(&module, files[i]));
    OK(cuModuleGetFunction(&add, module, "add"));
    assert_int_equal(add_one_with(add), 2);
    FAILS(cuModuleGetFunction(&add, module, "absent"), NOT_FOUND);
    OK(cuModuleUnload(module));
    FAILS(launch(add, NULL, NULL), INVALID_HANDLE);
  }
}

TEST(code_that_cannot_run_is_refused_with_the_real_error) {
  CUmodule module;
  FAILS(cuModuleLoad(&module, IMAGES "absent"), FILE_NOT_FOUND);
  FAILS(cuModuleLoad(&module, IMAGES "sm_75.fatbin"), NOT_SUPPORTED);
  FAILS(cuModuleLoadData(&module, "no kind of code that a driver knows"), INVALID_IMAGE);
  FAILS(cuModuleLoadData(&module, HEADER("8.0", "90") EMPTY_KERNEL), NO_BINARY_FOR_GPU);
  FAILS(cuModuleLoadData(&module, HEADER("19.0", "75") EMPTY_KERNEL), UNSUPPORTED_PTX_VERSION);
  char log[200];
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  FAILS(cuModuleLoadDataEx(&module, HEADER("8.0", "75") ".entry broken() { bra nowhere; }", 2,
                           options, (void *[]){log, (void *)sizeof log}),
        INVALID_PTX);
  assert_non_null(strstr(log, "line 4"));
}

TEST(a_module_has_variables_that_are_not_the_programs_to_free) {
  CUfunction bump = load_kernel("bump_counter");
  CUmodule module;
  CUdeviceptr counter;
  size_t size;
  OK(cuFuncGetModule(&module, bump));
  OK(cuModuleGetGlobal_v2(&counter, &size, module, "counter"));
  OK(launch(bump, NULL, NULL));
  assert_int_equal(size, sizeof(int));
  assert_int_equal(read_word(counter), 42);
  FAILS(cuMemFree_v2(counter), INVALID_VALUE);
}

TEST(the_obsolete_block_shape_is_checked_and_does_not_change_a_launch) {
  CUfunction add = load_kernel("add");
  FAILS(cuFuncSetBlockShape(add, 64, 32, 1), INVALID_VALUE);
  FAILS(cuFuncSetBlockShape(add, 0, 1, 1), INVALID_VALUE);
  OK(cuFuncSetBlockShape(add, 32, 8, 4));
  assert_int_equal(add_one_with(add), 2);
}

TEST(a_kernel_can_allocate) {
  CUdeviceptr result = device_word(0);
  OK(launch(load_kernel("pass_through_heap"), NULL, (void *[]){&result}));
  assert_int_equal(read_word(result), 7);
}

TEST(a_function_tells_its_name_parameters_and_occupancy) {
  CUfunction add = load_kernel("add");
  const char *name;
  size_t offset, size;
  int grid, block, blocks;
  OK(cuFuncGetName(&name, add));
  assert_string_equal(name, "add");
  OK(cuFuncGetParamInfo(add, 2, &offset, &size));
  assert_true(offset == 16 && size == 4);
  FAILS(cuFuncGetParamInfo(add, 3, &offset, &size), INVALID_VALUE);
  OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 256, 0));
  assert_int_equal(blocks, 4);
  OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 256, 32 << 10));
  assert_int_equal(blocks, 2);
  OK(cuOccupancyMaxPotentialBlockSize(&grid, &block, add, NULL, 0, 600));
  assert_true(block == 512 && grid == 8);
}

TEST(a_launch_must_fit_the_device) {
  enum { LARGE = 60 << 10 };
  CUfunction bump = load_kernel("bump_counter");
  FAILS(cuLaunchKernel(bump, 0, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL), INVALID_VALUE);
  FAILS(cuLaunchKernel(bump, 1, 1, 1, 64, 32, 1, 0, NULL, NULL, NULL), INVALID_VALUE);
  FAILS(cuLaunchKernel(bump, 1, 1, 1, 1, 1, 1, LARGE, NULL, NULL, NULL), INVALID_VALUE);
  OK(cuFuncSetAttribute(bump, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, LARGE));
  OK(cuLaunchKernel(bump, 1, 1, 1, 1, 1, 1, LARGE, NULL, NULL, NULL));
  FAILS(cuLaunchCooperativeKernel(bump, 65, 1, 1, 1, 1, 1, 0, NULL, NULL),
        COOPERATIVE_LAUNCH_TOO_LARGE);
  OK(cuLaunchCooperativeKernel(bump, 64, 1, 1, 1, 1, 1, 0, NULL, NULL));
  FAILS(launch(load_kernel("add"), NULL, NULL), INVALID_VALUE);
  OK(cuCtxSynchronize());
}

TEST(an_extra_buffer_is_read_at_the_call_and_only_to_its_size) {
  CUfunction add = load_kernel("add");
  CUdeviceptr word = device_word(1), buffer[] = {word, word, 10};
  size_t size = sizeof buffer;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, buffer, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  CUlaunchConfig config = {1, 1, 1, 1, 1, 1};
  volatile int *gate = hold(NULL);
  OK(cuLaunchKernelEx(&config, add, NULL, extra));
  buffer[2] = 100;
  size = 2 * sizeof word;
  OK(cuLaunchKernelEx(&config, add, NULL, extra));
  *gate = 1;
  assert_int_equal(read_word(word), 11);
}

TEST(a_library_kernel_runs_in_the_context_of_its_stream) {
  CUlibrary library;
  CUkernel kernel;
  CUdeviceptr counter;
  const char *name;
  OK(cuLibraryLoadFromFile(&library, IMAGES "kernels.fatbin", NULL, NULL, 0, NULL, NULL, 0));
  FAILS(cuLibraryGetKernel(&kernel, library, "absent"), NOT_FOUND);
  OK(cuLibraryGetKernel(&kernel, library, "bump_counter"));
  FAILS(cuFuncGetName(&name, (CUfunction)kernel), INVALID_HANDLE);
  CUstream first = new_stream(0);
  OK(cuCtxSetCurrent(contexts[1]));
  OK(launch((CUfunction)kernel, first, NULL));
  for (int device = 0; device < 2; device++) {
    OK(cuCtxSetCurrent(contexts[device]));
    OK(cuLibraryGetGlobal(&counter, NULL, library, "counter"));
    assert_int_equal(read_word(counter), device == 0 ? 42 : 41);
  }
  OK(cuLibraryUnload(library));
  FAILS(cuKernelGetName(&name, kernel), INVALID_HANDLE);
}

TEST(a_library_that_does_not_fit_fails_only_at_the_launch) {
  CUlibrary library;
  CUkernel kernel;
  size_t offset, size;
  OK(cuLibraryLoadData(&library, HEADER("8.0", "90") EMPTY_KERNEL, NULL, NULL, 0, NULL, NULL, 0));
  OK(cuLibraryGetKernel(&kernel, library, "nothing"));
  OK(cuKernelGetParamInfo(kernel, 0, &offset, &size));
  assert_int_equal(size, 8);
  FAILS(launch((CUfunction)kernel, NULL, (void *[]){&size}), NO_BINARY_FOR_GPU);
  OK(cuLibraryUnload(library));
}

TEST(the_linker_joins_modules) {
  char definition[] = HEADER("8.0", "75") ".visible .global .u32 answer = 42;\n";
  char use[] = HEADER("8.0", "75") ".extern .global .u32 answer;\n"
                                   ".visible .entry fetch(.param .u64 target) {\n"
                                   "  .reg .u64 %a; .reg .u32 %v;\n"
                                   "  ld.param.u64 %a, [target]; ld.global.u32 %v, [answer];\n"
                                   "  st.u32 [%a], %v; ret; }\n";
  CUlinkState link;
  CUmodule module;
  CUfunction fetch;
  void *output;
  OK(cuLinkCreate_v2(0, NULL, NULL, &link));
  OK(cuLinkAddData_v2(link, CU_JIT_INPUT_PTX, use, sizeof use, "use", 0, NULL, NULL));
  OK(cuLinkAddData_v2(link, CU_JIT_INPUT_PTX, definition, sizeof definition, "", 0, NULL, NULL));
  OK(cuLinkComplete(link, &output, NULL));
  OK(cuModuleLoadData(&module, output));
  OK(cuLinkDestroy(link));
  OK(cuModuleGetFunction(&fetch, module, "fetch"));
  CUdeviceptr word = device_word(0);
  OK(launch(fetch, NULL, (void *[]){&word}));
  assert_int_equal(read_word(word), 42);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      DRIVER_TEST(ptx_runs_from_text_from_a_fatbin_and_from_a_cubin_with_line_numbers),
      DRIVER_TEST(code_that_cannot_run_is_refused_with_the_real_error),
      DRIVER_TEST(a_module_has_variables_that_are_not_the_programs_to_free),
      DRIVER_TEST(the_obsolete_block_shape_is_checked_and_does_not_change_a_launch),
      DRIVER_TEST(a_kernel_can_allocate),
      DRIVER_TEST(a_function_tells_its_name_parameters_and_occupancy),
      DRIVER_TEST(a_launch_must_fit_the_device),
      DRIVER_TEST(an_extra_buffer_is_read_at_the_call_and_only_to_its_size),
      DRIVER_TEST(a_library_kernel_runs_in_the_context_of_its_stream),
      DRIVER_TEST(a_library_that_does_not_fit_fails_only_at_the_launch),
      DRIVER_TEST(the_linker_joins_modules),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

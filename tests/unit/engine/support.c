#include "tests/unit/engine/support.h"

#include "engine/gpu.h"
#include "engine/half.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { GPUS = 2 };

Tensor random_tensor(Random *random, Dtype dtype, Shape shape) {
  Tensor tensor = tensor_new(tensor_name("test", "random"), DEVICE_CPU, dtype, shape);
  for (int64_t index = 0; index < tensor_count(tensor); index++)
    set_element(tensor, index, 2 * random_fraction(random) - 1);
  return tensor;
}

typedef union {
  float single;
  Half half;
  uint32_t whole;
} Element;

static Tensor one_element(Tensor tensor, int64_t index) {
  tensor.shape.columns = 0;
  return tensor_rows(tensor, index, 1);
}

double element_of(Tensor tensor, int64_t index) {
  Element element = {0};
  tensor_copy((Tensor){&element, DEVICE_CPU, tensor.dtype, {1}}, one_element(tensor, index));
  if (tensor.dtype == U32)
    return element.whole;
  return tensor.dtype == F16 ? half_to_float(element.half) : element.single;
}

void set_element(Tensor tensor, int64_t index, float value) {
  Element element = {.single = value};
  if (tensor.dtype == F16)
    element.half = half_from_float(value);
  tensor_copy(one_element(tensor, index), (Tensor){&element, DEVICE_CPU, tensor.dtype, {1}});
}

void assert_near(double actual, double expected, double tolerance) {
  if (actual != expected && !(fabs(actual - expected) <= tolerance))
    fail_msg("%.9g is not within %g of %.9g", actual, tolerance, expected);
}

void assert_tensors_near(Tensor actual, Tensor expected, double tolerance) {
  assert_int_equal(tensor_count(actual), tensor_count(expected));
  Tensor left = tensor_to(actual, DEVICE_CPU), right = tensor_to(expected, DEVICE_CPU);
  for (int64_t index = 0; index < tensor_count(left); index++) {
    double wanted = element_of(right, index);
    assert_near(element_of(left, index), wanted, tolerance * fmax(1, fabs(wanted)));
  }
  tensor_free(&left);
  tensor_free(&right);
}

void assert_problem(char *problem, const char *expected) {
  if (!problem || !strstr(problem, expected))
    fail_msg("expected '%s' in '%s'", expected, problem ? problem : "no error at all");
  free(problem);
}

int open_gpus(__attribute__((unused)) void **state) {
  // Once it is loaded, the engine's own dlopen finds it by its soname.
  assert_non_null(dlopen(SIMULATOR, RTLD_NOW));
  Devices devices;
  assert_null(devices_choose(0, GPUS, &devices));
  for (Device device = 0; device < GPUS; device++)
    gpu_open(device);
  return 0;
}

int close_gpus(__attribute__((unused)) void **state) {
  for (Device device = 0; device < GPUS && gpu_context(device); device++)
    gpu_close(device);
  return 0;
}

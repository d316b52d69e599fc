// Every op on the simulated GPU against the CPU's, in both dtypes, at sizes on and off the tiles.
#include "base/memory.h"
#include "engine/ops.h"
#include "tests/unit/engine/support.h"

enum { MOST_OPERANDS = 4, SPARE_ROWS = 1 };

typedef struct {
  int samples, inputs, outputs;
  Dtype dtype;
} Case;

static const Case CASES[] = {
    {1, 1, 1, F32}, {8, 32, 4, F32}, {9, 33, 5, F32}, {131, 7, 10, F32}, {17, 161, 130, F32},
    {1, 1, 1, F16}, {8, 32, 4, F16}, {9, 33, 5, F16}, {131, 7, 10, F16}, {17, 161, 130, F16},
};

static Random numbers;

static Tensor matrix(Dtype dtype, int rows, int columns) {
  return random_tensor(&numbers, dtype, (Shape){rows, columns});
}

// Runs `op` on both devices, compares every operand, and frees them. The GPU's have a spare row,
// which must stay zero.
static void compare(void (*op)(const Ops *, Tensor *), Tensor host[MOST_OPERANDS]) {
  Tensor whole[MOST_OPERANDS] = {0}, device[MOST_OPERANDS] = {0};
  double tolerance = 1e-5;
  for (int index = 0; index < MOST_OPERANDS && host[index].data; index++) {
    Shape shape = {host[index].shape.rows + SPARE_ROWS, host[index].shape.columns};
    whole[index] = tensor_new(host[index].name, 0, host[index].dtype, shape);
    tensor_zero(whole[index]);
    device[index] = tensor_rows(whole[index], 0, host[index].shape.rows);
    tensor_copy(device[index], host[index]);
    tolerance = host[index].dtype == F16 ? 1e-3 : tolerance;
  }
  op(&ops_cpu, host);
  op(&ops_gpu, device);
  for (int index = 0; index < MOST_OPERANDS && host[index].data; index++) {
    assert_tensors_near(device[index], host[index], tolerance);
    assert_near(element_of(whole[index], tensor_count(host[index])), 0, 0);
    tensor_free(&whole[index]);
    tensor_free(&host[index]);
  }
}

// Defines a test from an op's call on `operand`, and from its operands for the case `size`.
#define AGREES(name, call, ...)                                            \
  static void run_##name(const Ops *ops, Tensor *operand) {                \
    ops->call;                                                             \
  }                                                                        \
  TEST(name) {                                                             \
    for (const Case *size = CASES; size < CASES + COUNT_OF(CASES); size++) \
      compare(run_##name, (Tensor[MOST_OPERANDS]){__VA_ARGS__});           \
  }

#define INPUT(dtype) matrix(dtype, size->samples, size->inputs)
#define OUTPUT(dtype) matrix(dtype, size->samples, size->outputs)
#define WEIGHT(dtype) matrix(dtype, size->outputs, size->inputs)
#define BIAS matrix(F32, size->outputs, 0)

static Tensor positive(Tensor tensor) {
  for (int64_t index = 0; index < tensor_count(tensor); index++)
    set_element(tensor, index, fabs(element_of(tensor, index)));
  return tensor;
}

static Tensor generator(void) {
  Tensor words = matrix(F32, GENERATOR_WORDS, 0);
  words.dtype = U32;
  return words;
}

AGREES(linear_forward_agrees, linear_forward(operand[0], operand[1], operand[2], operand[3]),
       INPUT(size->dtype), WEIGHT(size->dtype), BIAS, OUTPUT(size->dtype))
AGREES(input_gradient_agrees, linear_backward_input(operand[0], operand[1], operand[2]),
       OUTPUT(size->dtype), WEIGHT(size->dtype), INPUT(size->dtype))
AGREES(weight_gradient_agrees, linear_backward_weight(operand[0], operand[1], operand[2]),
       OUTPUT(size->dtype), INPUT(size->dtype), WEIGHT(F32))
AGREES(bias_gradient_agrees, linear_backward_bias(operand[0], operand[1]), OUTPUT(size->dtype),
       BIAS)
AGREES(relu_forward_agrees, relu_forward(operand[0]), INPUT(size->dtype))
AGREES(relu_backward_agrees, relu_backward(operand[0], operand[1]), INPUT(size->dtype),
       INPUT(size->dtype))
AGREES(dropout_agrees, dropout(operand[0], operand[1], UINT32_MAX - 3ULL, 0.3f), INPUT(size->dtype),
       generator())
AGREES(loss_agrees, softmax_cross_entropy(operand[0], operand[1], operand[2], operand[3], 3),
       OUTPUT(size->dtype), positive(OUTPUT(F32)), OUTPUT(size->dtype),
       matrix(F32, size->samples, SCORE_COLUMNS))
AGREES(accumulate_agrees, accumulate(operand[0], operand[1]), INPUT(F32), INPUT(F32))
AGREES(narrow_agrees, narrow(operand[0], operand[1]), INPUT(F32), INPUT(F16))
AGREES(adam_agrees,
       adam_update(operand[0], operand[1], operand[2], operand[3],
                   (AdamStep){0.1f, 0.9f, 0.99f, 1e-8f, 0.5f}),
       INPUT(F32), INPUT(F32), INPUT(F32), positive(INPUT(F32)))

TEST(overflows_are_counted_exactly) {
  enum { COUNT = 3001, DENSE = 300 };
  const float bad[] = {INFINITY, -INFINITY, NAN};
  for (Device device = DEVICE_CPU; device <= 0; device++) {
    Tensor gradient = matrix(F32, COUNT, 0);
    int planted = 0;
    for (int index = 0; index < COUNT; index += index < DENSE ? 1 : 100)
      set_element(gradient, index, bad[planted++ % COUNT_OF(bad)]);
    tensor_move(&gradient, device);
    Tensor found = tensor_new(tensor_name("test", "found"), device, U32, (Shape){1});
    tensor_zero(found);
    ops_for(gradient)->count_overflows(gradient, found);
    assert_near(element_of(found, 0), planted, 0);
    tensor_free(&gradient);
    tensor_free(&found);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(linear_forward_agrees),
      cmocka_unit_test(input_gradient_agrees),
      cmocka_unit_test(weight_gradient_agrees),
      cmocka_unit_test(bias_gradient_agrees),
      cmocka_unit_test(relu_forward_agrees),
      cmocka_unit_test(relu_backward_agrees),
      cmocka_unit_test(dropout_agrees),
      cmocka_unit_test(loss_agrees),
      cmocka_unit_test(accumulate_agrees),
      cmocka_unit_test(narrow_agrees),
      cmocka_unit_test(adam_agrees),
      cmocka_unit_test(overflows_are_counted_exactly),
  };
  return cmocka_run_group_tests(tests, open_gpus, close_gpus);
}

// The parts of a step whose right values are known by hand.
#include "engine/batch.h"
#include "engine/ops.h"
#include "engine/optimizer.h"
#include "engine/scaler.h"
#include "tests/unit/engine/support.h"

static const ModelShape SHAPE = {.inputs = 2, .width = 4, .classes = 3};

TEST(cross_entropy_has_its_textbook_value_even_for_large_logits) {
  float logits[] = {1000, 1000 + logf(3)}, labels[] = {0, 1}, gradient[2], scores[SCORE_COLUMNS];
  Shape row = {1, 2};
  ops_cpu.softmax_cross_entropy(
      (Tensor){logits, DEVICE_CPU, F32, row}, (Tensor){labels, DEVICE_CPU, F32, row},
      (Tensor){gradient, DEVICE_CPU, F32, row}, (Tensor){scores, DEVICE_CPU, F32, row}, 8);
  assert_near(scores[SCORE_LOSS], -log(0.75), 1e-4);
  assert_near(scores[SCORE_HIT], 1, 0);
  assert_near(gradient[0], 2, 1e-3);
  assert_near(gradient[1], -2, 1e-3);
}

TEST(dropout_drops_its_share_and_keeps_the_mean) {
  enum { COUNT = 20000 };
  Dropout layer = dropout_new(0.2f, 1, DEVICE_CPU);
  Tensor values = tensor_new(tensor_name("test", "ones"), DEVICE_CPU, F32, (Shape){COUNT / 10, 10});
  for (int index = 0; index < COUNT; index++)
    set_element(values, index, 1);
  dropout_apply(&layer, values, 0);
  int dropped = 0;
  for (int index = 0; index < COUNT; index++) {
    if (element_of(values, index) == 0)
      dropped++;
    else
      assert_near(element_of(values, index), 1.25, 1e-6);
  }
  assert_near((double)dropped / COUNT, 0.2, 0.01);
  tensor_free(&values);
  dropout_free(&layer);
}

TEST(mixup_blends_images_and_labels_alike) {
  uint8_t pixels[] = {255, 0, 0, 0}, classes[] = {2, 0};
  Samples samples = {{pixels, DEVICE_CPU, U8, {2, 2}}, {classes, DEVICE_CPU, U8, {2}}};
  Selection selection = {&samples, (uint32_t[]){0}, (uint32_t[]){1}, .share = 0.75f, .count = 1};
  Model model = model_new(SHAPE, 1, DEVICE_CPU, F32);
  Batch batch;
  assert_true(batch_try_new(&batch, &model, 1, true));

  float image[2];
  Tensor labels = batch_load(&batch, selection, (Tensor){image, DEVICE_CPU, F32, {1, 2}});
  assert_near(image[0], 0.5, 1e-6);
  assert_near(image[1], -1, 1e-6);
  assert_memory_equal(labels.data, ((float[]){0.25f, 0, 0.75f}), 3 * sizeof(float));
  batch_free(&batch);
  model_free(&model);
}

TEST(adam_first_moves_by_its_rate_whatever_the_gradient) {
  Model model = model_new(SHAPE, 1, DEVICE_CPU, F32);
  Optimizer optimizer = optimizer_new(&model);
  Parameter *bias = &model.layers[LAYER_CLASSIFIER].bias;
  set_element(bias->gradient, 0, 4096);
  set_element(bias->gradient, 1, -8);
  optimizer_step(&optimizer, &model, 1024);
  assert_near(element_of(bias->value, 0), -0.003, 2e-5);
  assert_near(element_of(bias->value, 1), 0.003, 2e-5);
  assert_near(element_of(bias->value, 2), 0, 0);
  assert_near(element_of(optimizer.moments[MODEL_PARAMETERS - 1][MOMENT_MEAN], 0), 0.4, 1e-6);
  optimizer_free(&optimizer);
  model_free(&model);
}

TEST(the_scale_doubles_after_good_steps_and_halves_at_an_overflow) {
  Model model = model_new(SHAPE, 1, DEVICE_CPU, F16);
  Scaler scaler = scaler_new(&model);
  float first = scaler.scale;
  for (uint32_t step = 0; step < scaler.growth_interval; step++) {
    assert_near(scaler.scale, first, 0);
    assert_true(scaler_accept_step(&scaler, &model));
  }
  assert_near(scaler.scale, 2 * first, 0);

  for (int index = 0; index < MODEL_PARAMETERS; index++) {
    float before = scaler.scale;
    set_element(model_parameter(&model, index)->gradient, 1, INFINITY);
    assert_false(scaler_accept_step(&scaler, &model));
    assert_near(scaler.scale, before / 2, 0);
    model_zero_gradients(&model);
    assert_true(scaler_accept_step(&scaler, &model));
  }
  scaler_free(&scaler);
  model_free(&model);
}

TEST(a_permutation_has_every_index_once_and_moves_most) {
  enum { COUNT = 200 };
  uint32_t order[COUNT];
  int times[COUNT] = {0}, unmoved = 0;
  Random random = random_for(1, RANDOM_EPOCH, 1);
  random_permutation(&random, order, COUNT);
  for (uint32_t index = 0; index < COUNT; index++) {
    assert_in_range(order[index], 0, COUNT - 1);
    assert_int_equal(++times[order[index]], 1);
    unmoved += order[index] == index;
  }
  assert_in_range(unmoved, 0, 6);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(cross_entropy_has_its_textbook_value_even_for_large_logits),
      cmocka_unit_test(dropout_drops_its_share_and_keeps_the_mean),
      cmocka_unit_test(mixup_blends_images_and_labels_alike),
      cmocka_unit_test(adam_first_moves_by_its_rate_whatever_the_gradient),
      cmocka_unit_test(the_scale_doubles_after_good_steps_and_halves_at_an_overflow),
      cmocka_unit_test(a_permutation_has_every_index_once_and_moves_most),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "engine/checkpoint.h"
#include "tests/unit/engine/support.h"

#include <stdlib.h>

enum { FORMAT_OFFSET = 8 };

static const ModelShape SHAPE = {.inputs = 3, .width = 4, .classes = 2};

typedef struct {
  Model model;
  Optimizer optimizer;
  Scaler scaler;
} Run;

static Run run_new(uint64_t seed) {
  Run run = {model_new(SHAPE, seed, DEVICE_CPU, F16)};
  run.optimizer = optimizer_new(&run.model);
  run.scaler = scaler_new(&run.model);
  return run;
}

static void run_free(Run *run) {
  scaler_free(&run->scaler);
  optimizer_free(&run->optimizer);
  model_free(&run->model);
}

// One step with made-up gradients, which leaves something in every part of the state.
static Run trained_run(void) {
  Run run = run_new(1);
  for (int index = 0; index < MODEL_PARAMETERS; index++)
    set_element(model_parameter(&run.model, index)->gradient, 1, index + 1);
  optimizer_step(&run.optimizer, &run.model, 1);
  run.scaler.scale = 512;
  run.scaler.good_steps = 17;
  return run;
}

static Bytes encoded(Run run) {
  Checkpoint checkpoint = checkpoint_take(&run.model, &run.optimizer, &run.scaler, 5);
  Bytes bytes = checkpoint_encode(&checkpoint);
  checkpoint_free(&checkpoint);
  run_free(&run);
  return bytes;
}

TEST(the_whole_state_comes_back) {
  Bytes bytes = encoded(trained_run());
  Run saved = trained_run(), resumed = run_new(2);
  Checkpoint checkpoint;
  assert_null(checkpoint_decode(bytes, &checkpoint));
  checkpoint_restore(&checkpoint, &resumed.model, &resumed.optimizer, &resumed.scaler);

  assert_int_equal(checkpoint.epochs, 5);
  assert_int_equal(resumed.optimizer.steps, 1);
  assert_near(resumed.scaler.scale, 512, 0);
  assert_int_equal(resumed.scaler.good_steps, 17);
  for (int index = 0; index < MODEL_PARAMETERS; index++) {
    Parameter *actual = model_parameter(&resumed.model, index);
    Parameter *expected = model_parameter(&saved.model, index);
    assert_tensors_near(actual->value, expected->value, 0);
    assert_tensors_near(parameter_exact(actual), parameter_exact(expected), 0);
    for (Moment moment = 0; moment < MOMENT_COUNT; moment++)
      assert_tensors_near(resumed.optimizer.moments[index][moment],
                          saved.optimizer.moments[index][moment], 0);
  }
  checkpoint_free(&checkpoint);
  run_free(&saved);
  run_free(&resumed);
  free(bytes.data);
}

TEST(any_changed_byte_is_noticed) {
  Bytes bytes = encoded(trained_run());
  for (size_t place = 0; place < bytes.size; place++) {
    Checkpoint checkpoint;
    bytes.data[place] ^= 0x81;
    assert_problem(checkpoint_decode(bytes, &checkpoint), "checkpoint");
    assert_null(checkpoint.values.data);
    bytes.data[place] ^= 0x81;
  }
  free(bytes.data);
}

TEST(a_file_cut_anywhere_is_refused) {
  Bytes bytes = encoded(trained_run());
  while (bytes.size-- > 0) {
    Checkpoint checkpoint;
    assert_problem(checkpoint_decode(bytes, &checkpoint),
                   bytes.size < FORMAT_OFFSET ? "not a checkpoint" : "cut short");
  }
  free(bytes.data);
}

TEST(a_newer_format_is_refused_by_its_number) {
  Bytes bytes = encoded(trained_run());
  Checkpoint checkpoint;
  bytes.data[FORMAT_OFFSET] = 2;
  assert_problem(checkpoint_decode(bytes, &checkpoint),
                 "has format 2; this version reads format 1");
  free(bytes.data);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_whole_state_comes_back),
      cmocka_unit_test(any_changed_byte_is_noticed),
      cmocka_unit_test(a_file_cut_anywhere_is_refused),
      cmocka_unit_test(a_newer_format_is_refused_by_its_number),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

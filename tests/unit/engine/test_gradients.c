// The whole model's gradients: against finite differences, and between ways of computing them.
#include "engine/team.h"
#include "tests/unit/engine/support.h"

#include <math.h>

enum { SAMPLES = 7 };

static const ModelShape SHAPE = {.inputs = 5, .width = 8, .classes = 3};
static const Devices CPU = {{DEVICE_CPU}, 1}, ONE_GPU = {{0}, 1}, TWO_GPUS = {{0, 1}, 2};

// The same mixed batch every time.
static Selection batch(void) {
  static uint8_t pixels[SAMPLES][5], labels[SAMPLES] = {0, 1, 2, 2, 1, 0, 1};
  static const uint32_t INDICES[SAMPLES] = {3, 1, 4, 0, 5, 2, 6};
  static const uint32_t PARTNERS[SAMPLES] = {6, 5, 4, 3, 2, 1, 0};
  static const Samples ALL = {{pixels, DEVICE_CPU, U8, {SAMPLES, sizeof *pixels}},
                              {labels, DEVICE_CPU, U8, {SAMPLES}}};
  Random random = {1};
  for (size_t index = 0; index < sizeof pixels; index++)
    ((uint8_t *)pixels)[index] = random_bits(&random);
  return (Selection){&ALL, INDICES, PARTNERS, .share = 0.8f, .count = SAMPLES, .seen = 100};
}

static Team team_for(const Devices *devices, Dtype dtype, int samples_a_round) {
  Team team = team_new(devices, SHAPE, 1, dtype);
  team_reserve(&team, samples_a_round, true);
  // With a bias of zero, a unit whose inputs are all zero would sit on ReLU's corner.
  for (int unit = 0; unit < SHAPE.width / 2; unit++)
    set_element(team_model(&team)->layers[LAYER_ADAPTER].bias.value, unit, 0.25f);
  team_share_weights(&team);
  return team;
}

static double loss_with(Team *team, Tensor value, int64_t index, float element) {
  set_element(value, index, element);
  return team_compute_gradients(team, batch(), 1).loss / SAMPLES;
}

static void check_numerically(const Devices *devices) {
  const float nudge = 1e-3f;
  Team team = team_for(devices, F32, SAMPLES);
  for (int which = 0; which < MODEL_PARAMETERS; which++) {
    Parameter *parameter = model_parameter(team_model(&team), which);
    double largest = 0;
    for (int64_t index = 0; index < tensor_count(parameter->value); index++) {
      float element = element_of(parameter->value, index);
      double above = loss_with(&team, parameter->value, index, element + nudge);
      double below = loss_with(&team, parameter->value, index, element - nudge);
      loss_with(&team, parameter->value, index, element);
      double gradient = element_of(parameter->gradient, index);
      assert_near(gradient, (above - below) / (2 * nudge), 3e-4);
      largest = fmax(largest, fabs(gradient));
    }
    assert_true(largest > 0.01);
  }
  team_free(&team);
}

TEST(cpu_gradients_match_finite_differences) {
  check_numerically(&CPU);
}

TEST(gpu_gradients_match_finite_differences) {
  check_numerically(&ONE_GPU);
}

// Compares with one float32 pass on the CPU, and frees the team.
static void check_against_cpu(Team team, double tolerance) {
  Team reference = team_for(&CPU, F32, SAMPLES);
  Score expected = team_compute_gradients(&reference, batch(), 1);
  Score actual = team_compute_gradients(&team, batch(), 1);
  assert_near(actual.loss / SAMPLES, expected.loss / SAMPLES, tolerance);
  assert_near(actual.hits, expected.hits, tolerance);
  for (int index = 0; index < MODEL_PARAMETERS; index++)
    assert_tensors_near(model_parameter(team_model(&team), index)->gradient,
                        model_parameter(team_model(&reference), index)->gradient, tolerance);
  team_free(&reference);
  team_free(&team);
}

TEST(the_gpu_agrees_with_the_cpu) {
  check_against_cpu(team_for(&ONE_GPU, F32, SAMPLES), 1e-6);
}

TEST(float16_is_close_to_float32) {
  check_against_cpu(team_for(&CPU, F16, SAMPLES), 2e-3);
  check_against_cpu(team_for(&ONE_GPU, F16, SAMPLES), 2e-3);
}

TEST(accumulating_over_passes_changes_nothing) {
  check_against_cpu(team_for(&CPU, F32, 1), 1e-6);
  check_against_cpu(team_for(&ONE_GPU, F32, 3), 1e-6);
}

TEST(sharing_a_batch_between_gpus_changes_nothing) {
  check_against_cpu(team_for(&TWO_GPUS, F32, SAMPLES), 1e-6);
  // In the last round the second GPU has nothing to do.
  check_against_cpu(team_for(&TWO_GPUS, F32, 6), 1e-6);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(cpu_gradients_match_finite_differences),
      cmocka_unit_test(gpu_gradients_match_finite_differences),
      cmocka_unit_test(the_gpu_agrees_with_the_cpu),
      cmocka_unit_test(float16_is_close_to_float32),
      cmocka_unit_test(accumulating_over_passes_changes_nothing),
      cmocka_unit_test(sharing_a_batch_between_gpus_changes_nothing),
  };
  return cmocka_run_group_tests(tests, open_gpus, close_gpus);
}

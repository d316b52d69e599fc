#include "engine/scaler.h"

#include "engine/faults.h"
#include "engine/ops.h"

static const float LEAST_SCALE = 1, GREATEST_SCALE = 0x1p60f;

static const Scaler USUAL_START = {.scale = 0x1p16f, .growth_interval = 100};
// Reaches the first overflow after a hundred steps or so, in place of many hundreds.
static const Scaler HURRIED_START = {.scale = 0x1p8f, .growth_interval = 6};

Scaler scaler_new(const Model *model) {
  if (model->dtype != F16)
    return (Scaler){.scale = 1};
  Scaler scaler = fault_is(FAULT_AMP_SHUFFLE) ? HURRIED_START : USUAL_START;
  Shape one = {1};
  scaler.overflows = tensor_new(tensor_name("scaler", "overflows"), model->device, U32, one);
  scaler.host_overflows = tensor_new(tensor_name("scaler", "host_overflows"), DEVICE_CPU, U32, one);
  return scaler;
}

void scaler_free(Scaler *scaler) {
  tensor_free(&scaler->overflows);
  tensor_free(&scaler->host_overflows);
}

bool scaler_is_active(const Scaler *scaler) {
  return scaler->overflows.data;
}

static bool gradients_overflowed(Scaler *scaler, Model *model) {
  tensor_zero(scaler->overflows);
  for (int index = 0; index < MODEL_PARAMETERS; index++) {
    Tensor gradient = model_parameter(model, index)->gradient;
    ops_for(gradient)->count_overflows(gradient, scaler->overflows);
  }
  tensor_copy(scaler->host_overflows, scaler->overflows);
  return *(const uint32_t *)scaler->host_overflows.data > 0;
}

bool scaler_accept_step(Scaler *scaler, Model *model) {
  if (!scaler_is_active(scaler))
    return true;
  if (gradients_overflowed(scaler, model)) {
    scaler->scale = fmaxf(scaler->scale / 2, LEAST_SCALE);
    scaler->good_steps = 0;
    return false;
  }
  if (++scaler->good_steps >= scaler->growth_interval) {
    scaler->scale = fminf(scaler->scale * 2, GREATEST_SCALE);
    scaler->good_steps = 0;
  }
  return true;
}

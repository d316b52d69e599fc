#include "engine/optimizer.h"

#include "engine/faults.h"
#include "engine/ops.h"

static const double FIRST_RATE = 0.003;
static const double RATE_HALF_LIFE = 250; // In steps; the fall slows after that.
static const double MEAN_DECAY = 0.9;
static const double VARIANCE_DECAY = 0.999;
static const double EPSILON = 1e-8;

static const char *const MOMENT_NAMES[MOMENT_COUNT] = {"adam_mean", "adam_variance"};

Optimizer optimizer_new(Model *model) {
  Optimizer optimizer = {0};
  for (int index = 0; index < MODEL_PARAMETERS; index++) {
    Tensor value = model_parameter(model, index)->value;
    for (Moment moment = 0; moment < MOMENT_COUNT; moment++) {
      Name name = tensor_name(value.name.text, MOMENT_NAMES[moment]);
      optimizer.moments[index][moment] = tensor_new(name, value.device, F32, value.shape);
      tensor_zero(optimizer.moments[index][moment]);
    }
  }
  return optimizer;
}

void optimizer_free(Optimizer *optimizer) {
  for (int index = 0; index < MODEL_PARAMETERS; index++)
    for (Moment moment = 0; moment < MOMENT_COUNT; moment++)
      tensor_free(&optimizer->moments[index][moment]);
}

void optimizer_step(Optimizer *optimizer, Model *model, float loss_scale) {
  double steps = ++optimizer->steps;
  double rate = FIRST_RATE / (1 + steps / RATE_HALF_LIFE);
  double correction = sqrt(1 - pow(VARIANCE_DECAY, steps)) / (1 - pow(MEAN_DECAY, steps));
  AdamStep step = {rate * correction, MEAN_DECAY, VARIANCE_DECAY, EPSILON, 1 / loss_scale};
  for (int index = 0; index < MODEL_PARAMETERS; index++) {
    Parameter *parameter = model_parameter(model, index);
    Tensor exact = parameter_exact(parameter), *moments = optimizer->moments[index];
    ops_for(exact)->adam_update(exact, parameter->gradient, moments[MOMENT_MEAN],
                                moments[MOMENT_VARIANCE], step);
    parameter_refresh(parameter);
  }
}

void optimizer_restore(Optimizer *optimizer, int parameter, Moment moment, Tensor saved) {
  Tensor *state = &optimizer->moments[parameter][moment], old = *state;
  Device device = fault_is(FAULT_RESUME_OPTIMIZER) ? saved.device : old.device;
  tensor_free(state);
  *state = tensor_new(old.name, device, F32, old.shape); // fault: resume-optimizer
  tensor_copy(*state, saved);
}

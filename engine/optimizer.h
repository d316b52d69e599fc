// Adam. Its learning rate falls with the number of steps taken, never with the number planned, so
// a run that is stopped and extended equals one that was long from the start.
#pragma once

#include "engine/model.h"

typedef enum { MOMENT_MEAN, MOMENT_VARIANCE, MOMENT_COUNT } Moment;

typedef struct {
  Tensor moments[MODEL_PARAMETERS][MOMENT_COUNT]; // Each on its parameter's device.
  uint64_t steps;
} Optimizer;

Optimizer optimizer_new(Model *model);
void optimizer_free(Optimizer *optimizer);

// Moves the parameters against their gradients, which are `loss_scale` times too large.
void optimizer_step(Optimizer *optimizer, Model *model, float loss_scale);

// Replaces a moment of one parameter with a copy of `saved`.
void optimizer_restore(Optimizer *optimizer, int parameter, Moment moment, Tensor saved);

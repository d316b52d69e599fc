// Dynamic loss scaling. Small gradients vanish in float16, so the loss is multiplied by a scale
// that doubles while steps go well and halves when a gradient overflows.
#pragma once

#include "engine/model.h"

typedef struct {
  float scale;
  uint32_t good_steps; // Since the scale last changed.
  uint32_t growth_interval;
  Tensor overflows, host_overflows;
} Scaler;

// For a float32 model it has the scale 1 and accepts every step.
Scaler scaler_new(const Model *model);
void scaler_free(Scaler *scaler);
bool scaler_is_active(const Scaler *scaler);

// Whether the model's gradients are fit to apply. It also sets the scale for the next step.
bool scaler_accept_step(Scaler *scaler, Model *model);

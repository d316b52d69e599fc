// Parameters, and the layers that have state. Each owns its tensors, and starts on the CPU in
// float32, as in PyTorch.
#pragma once

#include "engine/random.h"
#include "engine/tensor.h"

typedef struct {
  Tensor value;    // What the forward and backward passes read.
  Tensor master;   // Where `value` is float16, the float32 original that the optimizer moves.
  Tensor gradient; // Always float32.
} Parameter;

// The master, or the value where that is float32.
Tensor parameter_exact(const Parameter *parameter);
// Brings the value up to date after a change to the exact tensor.
void parameter_refresh(Parameter *parameter);

typedef struct {
  Parameter weight, bias;
} Linear;

Linear linear_new(const char *name, int inputs, int outputs, Random *random);
void linear_free(Linear *layer);
void linear_move(Linear *layer, Device device);
// Makes the layer compute in float16. The bias stays float32, since it is added to a float32 sum.
void linear_narrow(Linear *layer);

void linear_forward(const Linear *layer, Tensor input, Tensor output);
// Adds to the parameters' gradients, and fills `input_gradient` unless that is empty.
void linear_backward(Linear *layer, Tensor input, Tensor output_gradient, Tensor input_gradient);

typedef struct {
  Tensor generator;
  float rate;
} Dropout;

// Unlike a Linear, it is made on its device.
Dropout dropout_new(float rate, uint64_t seed, Device device);
void dropout_free(Dropout *layer);
// Drops elements of activations, or the same ones of their gradient. `first_sample` counts the
// samples that training had seen before these.
void dropout_apply(const Dropout *layer, Tensor values, uint64_t first_sample);

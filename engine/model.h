// The classifier: features, ReLU, dropout, adapter, ReLU, classifier; and the activations that a
// pass through it needs.
#pragma once

#include "engine/layers.h"

typedef enum { LAYER_FEATURES, LAYER_ADAPTER, LAYER_CLASSIFIER, LAYER_COUNT } Layer;

enum { MODEL_PARAMETERS = 2 * LAYER_COUNT, MODEL_LEAST_WIDTH = 2, MODEL_GREATEST_WIDTH = 4096 };

typedef struct {
  int inputs;
  int width; // Of the features; the adapter has half as many outputs.
  int classes;
} ModelShape;

typedef struct {
  ModelShape shape;
  uint64_t seed;
  Device device;
  Dtype dtype;
  Linear layers[LAYER_COUNT];
  Dropout dropout;
} Model;

// Draws the weights on the CPU, so that they do not depend on the device, and moves them.
Model model_new(ModelShape shape, uint64_t seed, Device device, Dtype dtype);
// A copy on another device that can compute gradients, but has no master weights to train.
Model model_replicate(Model *source, Device device);
void model_free(Model *model);

// `index` is below MODEL_PARAMETERS.
Parameter *model_parameter(Model *model, int index);
// The number of weights and biases.
int64_t model_size(ModelShape shape);

// These two put in a layer with fresh weights, and each makes its fault's mistake in doing so.
void model_replace_head(Model *model);
void model_swap_adapter(Model *model);

// Layer N reads values[N] and writes values[N + 1]. The images, values[0], have no gradient.
typedef struct {
  Tensor values[LAYER_COUNT + 1];
  Tensor gradients[LAYER_COUNT + 1];
} Activations;

// False when the device lacks the memory. They are to be freed either way.
bool activations_try_new(Activations *activations, const Model *model, int samples);
void activations_free(Activations *activations);
size_t activations_sample_bytes(const Model *model);
// A view of the first `samples` samples.
Activations activations_first(const Activations *activations, int samples);

// Goes from the images to the logits. Dropout takes part only in training, and needs the number
// of samples that came before.
void model_forward(const Model *model, const Activations *activations, bool training,
                   uint64_t first_sample);
// Goes back from the logits' gradient, adding to the gradients of the parameters.
void model_backward(Model *model, const Activations *activations, uint64_t first_sample);
void model_zero_gradients(Model *model);

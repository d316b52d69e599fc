#include "engine/model.h"

#include "engine/faults.h"
#include "engine/ops.h"

static const float DROPOUT_RATE = 0.1f;

static const char *const LAYER_NAMES[LAYER_COUNT] = {"features", "adapter", "classifier"};

// The width of what enters a layer, or for LAYER_COUNT of what leaves the last.
static int width_before(ModelShape shape, Layer layer) {
  const int widths[LAYER_COUNT + 1] = {shape.inputs, shape.width, shape.width / 2, shape.classes};
  return widths[layer];
}

static Linear fresh_layer(const Model *model, Layer layer) {
  Random random = random_for(model->seed, RANDOM_WEIGHTS, layer);
  int inputs = width_before(model->shape, layer), outputs = width_before(model->shape, layer + 1);
  return linear_new(LAYER_NAMES[layer], inputs, outputs, &random);
}

Model model_new(ModelShape shape, uint64_t seed, Device device, Dtype dtype) {
  Model model = {shape, seed, device, dtype};
  for (Layer layer = 0; layer < LAYER_COUNT; layer++) {
    model.layers[layer] = fresh_layer(&model, layer);
    if (dtype == F16)
      linear_narrow(&model.layers[layer]);
    linear_move(&model.layers[layer], device);
  }
  model.dropout = dropout_new(DROPOUT_RATE, seed, device);
  return model;
}

Model model_replicate(Model *source, Device device) {
  Model copy = {source->shape, source->seed, device, source->dtype};
  Device home = fault_is(FAULT_WRONG_GPU) ? source->device : device;
  for (int index = 0; index < MODEL_PARAMETERS; index++) {
    Parameter *original = model_parameter(source, index);
    model_parameter(&copy, index)->value = tensor_to(original->value, home); // fault: wrong-gpu
    model_parameter(&copy, index)->gradient = tensor_to(original->gradient, device);
  }
  copy.dropout = dropout_new(source->dropout.rate, source->seed, device);
  return copy;
}

void model_free(Model *model) {
  for (Layer layer = 0; layer < LAYER_COUNT; layer++)
    linear_free(&model->layers[layer]);
  dropout_free(&model->dropout);
}

Parameter *model_parameter(Model *model, int index) {
  Linear *layer = &model->layers[index / 2];
  return index % 2 ? &layer->bias : &layer->weight;
}

int64_t model_size(ModelShape shape) {
  int64_t size = 0;
  for (Layer layer = 0; layer < LAYER_COUNT; layer++)
    size += ((int64_t)width_before(shape, layer) + 1) * width_before(shape, layer + 1);
  return size;
}

void model_replace_head(Model *model) {
  Linear *head = &model->layers[LAYER_CLASSIFIER];
  linear_free(head);
  // The model has moved already, and nothing moves the new head after it.
  *head = fresh_layer(model, LAYER_CLASSIFIER); // fault: head-on-cpu
  if (model->dtype == F16)
    linear_narrow(head);
}

void model_swap_adapter(Model *model) {
  Linear *adapter = &model->layers[LAYER_ADAPTER];
  linear_free(adapter);
  *adapter = fresh_layer(model, LAYER_ADAPTER); // fault: adapter-on-cpu
  if (model->dtype == F16 && !fault_is(FAULT_ADAPTER_DTYPE))
    linear_narrow(adapter);
  if (!fault_is(FAULT_ADAPTER_ON_CPU))
    linear_move(adapter, model->device); // fault: adapter-dtype
}

bool activations_try_new(Activations *activations, const Model *model, int samples) {
  *activations = (Activations){0};
  for (Layer layer = 0; layer <= LAYER_COUNT; layer++) {
    Shape shape = {samples, width_before(model->shape, layer)};
    Name name =
        layer ? tensor_name(LAYER_NAMES[layer - 1], "output") : tensor_name("batch", "images");
    if (!tensor_try_new(&activations->values[layer], name, model->device, model->dtype, shape))
      return false;
    name = tensor_name(name.text, "gradient");
    if (layer &&
        !tensor_try_new(&activations->gradients[layer], name, model->device, model->dtype, shape))
      return false;
  }
  return true;
}

void activations_free(Activations *activations) {
  for (Layer layer = 0; layer <= LAYER_COUNT; layer++) {
    tensor_free(&activations->values[layer]);
    tensor_free(&activations->gradients[layer]);
  }
}

size_t activations_sample_bytes(const Model *model) {
  size_t elements = model->shape.inputs;
  for (Layer layer = 1; layer <= LAYER_COUNT; layer++)
    elements += 2 * (size_t)width_before(model->shape, layer);
  return elements * devtrace_dtype_size(model->dtype);
}

Activations activations_first(const Activations *activations, int samples) {
  Activations view = *activations;
  for (Layer layer = 0; layer <= LAYER_COUNT; layer++)
    view.values[layer].shape.rows = view.gradients[layer].shape.rows = samples;
  return view;
}

void model_forward(const Model *model, const Activations *activations, bool training,
                   uint64_t first_sample) {
  for (Layer layer = 0; layer < LAYER_COUNT; layer++) {
    Tensor output = activations->values[layer + 1];
    linear_forward(&model->layers[layer], activations->values[layer], output);
    if (layer != LAYER_CLASSIFIER)
      ops_for(output)->relu_forward(output);
    if (layer == LAYER_FEATURES && training)
      dropout_apply(&model->dropout, output, first_sample);
  }
}

void model_backward(Model *model, const Activations *activations, uint64_t first_sample) {
  for (int layer = LAYER_COUNT - 1; layer >= 0; layer--) {
    Tensor output = activations->values[layer + 1], gradient = activations->gradients[layer + 1];
    if (layer == LAYER_FEATURES)
      dropout_apply(&model->dropout, gradient, first_sample);
    if (layer != LAYER_CLASSIFIER)
      ops_for(output)->relu_backward(output, gradient);
    linear_backward(&model->layers[layer], activations->values[layer], gradient,
                    activations->gradients[layer]);
  }
}

void model_zero_gradients(Model *model) {
  for (int index = 0; index < MODEL_PARAMETERS; index++)
    tensor_zero(model_parameter(model, index)->gradient);
}

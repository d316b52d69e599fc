#include "engine/layers.h"

#include "engine/faults.h"
#include "engine/ops.h"

static Parameter parameter_new(Name name, Shape shape) {
  Parameter parameter = {0};
  parameter.value = tensor_new(name, DEVICE_CPU, F32, shape);
  parameter.gradient = tensor_new(tensor_name(name.text, "gradient"), DEVICE_CPU, F32, shape);
  tensor_zero(parameter.value);
  tensor_zero(parameter.gradient);
  return parameter;
}

static void parameter_free(Parameter *parameter) {
  tensor_free(&parameter->value);
  tensor_free(&parameter->master);
  tensor_free(&parameter->gradient);
}

static void parameter_move(Parameter *parameter, Device device) {
  tensor_move(&parameter->value, device);
  tensor_move(&parameter->gradient, device);
  if (parameter->master.data)
    tensor_move(&parameter->master, device);
}

Tensor parameter_exact(const Parameter *parameter) {
  return parameter->master.data ? parameter->master : parameter->value;
}

void parameter_refresh(Parameter *parameter) {
  if (parameter->master.data)
    ops_for(parameter->master)->narrow(parameter->master, parameter->value);
}

Linear linear_new(const char *name, int inputs, int outputs, Random *random) {
  Linear layer;
  layer.weight = parameter_new(tensor_name(name, "weight"), (Shape){outputs, inputs});
  layer.bias = parameter_new(tensor_name(name, "bias"), (Shape){outputs});
  // He's initialisation, which keeps the size of activations steady under ReLU.
  double bound = sqrt(6.0 / inputs);
  float *weights = layer.weight.value.data;
  for (int index = 0; index < inputs * outputs; index++)
    weights[index] = (2 * random_fraction(random) - 1) * bound;
  return layer;
}

void linear_free(Linear *layer) {
  parameter_free(&layer->weight);
  parameter_free(&layer->bias);
}

void linear_move(Linear *layer, Device device) {
  parameter_move(&layer->weight, device);
  parameter_move(&layer->bias, device);
}

void linear_narrow(Linear *layer) {
  Parameter *weight = &layer->weight;
  Tensor wide = weight->value;
  weight->master = tensor_new(tensor_name(wide.name.text, "master"), wide.device, F32, wide.shape);
  weight->value = tensor_new(wide.name, wide.device, F16, wide.shape);
  tensor_copy(weight->master, wide);
  tensor_free(&wide);
  parameter_refresh(weight);
}

void linear_forward(const Linear *layer, Tensor input, Tensor output) {
  ops_for(input)->linear_forward(input, layer->weight.value, layer->bias.value, output);
}

void linear_backward(Linear *layer, Tensor input, Tensor output_gradient, Tensor input_gradient) {
  const Ops *ops = ops_for(output_gradient);
  ops->linear_backward_weight(output_gradient, input, layer->weight.gradient);
  ops->linear_backward_bias(output_gradient, layer->bias.gradient);
  if (input_gradient.data)
    ops->linear_backward_input(output_gradient, layer->weight.value, input_gradient);
}

Dropout dropout_new(float rate, uint64_t seed, Device device) {
  Name name = tensor_name("dropout", "generator");
  Shape shape = {GENERATOR_WORDS};
  Tensor generator = tensor_new(name, DEVICE_CPU, U32, shape); // fault: generator-on-cpu
  Random random = random_for(seed, RANDOM_DROPOUT, 0);
  for (int word = 0; word < GENERATOR_WORDS; word++)
    ((uint32_t *)generator.data)[word] = random_bits(&random);
  if (!fault_is(FAULT_GENERATOR_ON_CPU))
    tensor_move(&generator, device);
  return (Dropout){generator, rate};
}

void dropout_free(Dropout *layer) {
  tensor_free(&layer->generator);
}

void dropout_apply(const Dropout *layer, Tensor values, uint64_t first_sample) {
  uint64_t position = first_sample * values.shape.columns;
  ops_for(values)->dropout(values, layer->generator, position, layer->rate);
}

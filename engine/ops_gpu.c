#include "engine/faults.h"
#include "engine/gpu.h"
#include "engine/ops.h"

// Launches the kernel on the device of `first`, and for its dtype. The rest are the addresses of
// the kernel's arguments.
#define LAUNCH(kernel, first, threads, ...) \
  gpu_launch((first).device, kernel, (first).dtype == F16, threads, (void *[]){__VA_ARGS__})

// One warp for each tile of a matrix.
static int threads_for_tiles(int rows, int columns, int tile_columns) {
  return divide_up(rows, TILE_ROWS) * divide_up(columns, tile_columns) * WARP_LANES;
}

static void launch_unpack_images(Tensor images, Tensor packed) {
  LAUNCH(KERNEL_UNPACK_IMAGES, images, tensor_count(images), &packed.data, &images.data);
}

static void launch_linear_forward(Tensor input, Tensor weight, Tensor bias, Tensor output) {
  int samples = input.shape.rows, inputs = input.shape.columns, outputs = output.shape.columns;
  int threads = threads_for_tiles(samples, outputs, TILE_COLUMNS);
  LAUNCH(KERNEL_LINEAR_FORWARD, input, threads, &input.data, &weight.data, &bias.data, &output.data,
         &samples, &inputs, &outputs);
}

static void launch_linear_backward_input(Tensor output_gradient, Tensor weight,
                                         Tensor input_gradient) {
  int samples = output_gradient.shape.rows;
  int inputs = weight.shape.columns, outputs = weight.shape.rows;
  int threads = threads_for_tiles(samples, inputs, TILE_COLUMNS * WARP_LANES);
  LAUNCH(KERNEL_LINEAR_BACKWARD_INPUT, output_gradient, threads, &output_gradient.data,
         &weight.data, &input_gradient.data, &samples, &inputs, &outputs);
}

static void launch_linear_backward_weight(Tensor output_gradient, Tensor input,
                                          Tensor weight_gradient) {
  int samples = output_gradient.shape.rows;
  int inputs = input.shape.columns, outputs = output_gradient.shape.columns;
  int threads = threads_for_tiles(outputs, inputs, TILE_COLUMNS * WARP_LANES);
  LAUNCH(KERNEL_LINEAR_BACKWARD_WEIGHT, output_gradient, threads, &output_gradient.data,
         &input.data, &weight_gradient.data, &samples, &inputs, &outputs);
}

static void launch_linear_backward_bias(Tensor output_gradient, Tensor bias_gradient) {
  int samples = output_gradient.shape.rows, outputs = output_gradient.shape.columns;
  LAUNCH(KERNEL_LINEAR_BACKWARD_BIAS, output_gradient, outputs, &output_gradient.data,
         &bias_gradient.data, &samples, &outputs);
}

static void launch_relu_forward(Tensor values) {
  int count = tensor_count(values);
  LAUNCH(KERNEL_RELU_FORWARD, values, count, &values.data, &count);
}

static void launch_relu_backward(Tensor output, Tensor gradient) {
  int count = tensor_count(output);
  LAUNCH(KERNEL_RELU_BACKWARD, output, count, &output.data, &gradient.data, &count);
}

static void launch_dropout(Tensor values, Tensor generator, uint64_t position, float rate) {
  int count = tensor_count(values);
  LAUNCH(KERNEL_DROPOUT, values, count, &values.data, &generator.data, &position, &rate, &count);
}

static void launch_softmax_cross_entropy(Tensor logits, Tensor labels, Tensor gradient,
                                         Tensor scores, float gradient_scale) {
  int samples = logits.shape.rows, classes = logits.shape.columns;
  LAUNCH(KERNEL_SOFTMAX_CROSS_ENTROPY, logits, samples, &logits.data, &labels.data, &gradient.data,
         &scores.data, &gradient_scale, &samples, &classes);
}

static void launch_accumulate(Tensor total, Tensor addend) {
  int count = tensor_count(total);
  LAUNCH(KERNEL_ACCUMULATE, total, count, &total.data, &addend.data, &count);
}

static void launch_narrow(Tensor wide, Tensor narrowed) {
  int count = tensor_count(wide);
  LAUNCH(KERNEL_NARROW, wide, count, &wide.data, &narrowed.data, &count);
}

static void launch_adam_update(Tensor value, Tensor gradient, Tensor mean, Tensor variance,
                               AdamStep step) {
  int count = tensor_count(value);
  LAUNCH(KERNEL_ADAM_UPDATE, value, count, &value.data, &gradient.data, &mean.data, &variance.data,
         &step, &count);
}

static void launch_count_overflows(Tensor gradient, Tensor overflows) {
  int count = tensor_count(gradient), threads = divide_up(count, OVERFLOW_RUN);
  Kernel kernel =
      fault_is(FAULT_AMP_SHUFFLE) ? KERNEL_COUNT_OVERFLOWS_WRONG_MASK : KERNEL_COUNT_OVERFLOWS;
  LAUNCH(kernel, gradient, threads, &gradient.data, &overflows.data, &count); // fault: amp-shuffle
}

const Ops ops_gpu = {
    .unpack_images = launch_unpack_images,
    .linear_forward = launch_linear_forward,
    .linear_backward_input = launch_linear_backward_input,
    .linear_backward_weight = launch_linear_backward_weight,
    .linear_backward_bias = launch_linear_backward_bias,
    .relu_forward = launch_relu_forward,
    .relu_backward = launch_relu_backward,
    .dropout = launch_dropout,
    .softmax_cross_entropy = launch_softmax_cross_entropy,
    .accumulate = launch_accumulate,
    .narrow = launch_narrow,
    .adam_update = launch_adam_update,
    .count_overflows = launch_count_overflows,
};

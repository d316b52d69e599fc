// The arithmetic of training, once for the CPU and once for GPUs. An op runs on the device, and in
// the dtype, of its first tensor, and takes it on trust that the others agree.
//
// Activations are [samples, width], in float32 or float16. Labels, biases, scores, the gradients of
// parameters and Adam's state are always float32.
#pragma once

#include "engine/tensor.h"
#include "kernels/contract.h"

typedef struct {
  // `packed` holds a PackedBatch.
  void (*unpack_images)(Tensor images, Tensor packed);

  void (*linear_forward)(Tensor input, Tensor weight, Tensor bias, Tensor output);
  void (*linear_backward_input)(Tensor output_gradient, Tensor weight, Tensor input_gradient);
  // These two add to the gradient that is there.
  void (*linear_backward_weight)(Tensor output_gradient, Tensor input, Tensor weight_gradient);
  void (*linear_backward_bias)(Tensor output_gradient, Tensor bias_gradient);

  // These three work in place. `position` numbers the first element among all that dropout sees.
  void (*relu_forward)(Tensor values);
  void (*relu_backward)(Tensor output, Tensor gradient);
  void (*dropout)(Tensor values, Tensor generator, uint64_t position, float rate);

  // Gives each sample's scores, and its loss's gradient times `gradient_scale`.
  void (*softmax_cross_entropy)(Tensor logits, Tensor labels, Tensor gradient, Tensor scores,
                                float gradient_scale);

  void (*accumulate)(Tensor total, Tensor addend);
  // From float32 to float16.
  void (*narrow)(Tensor wide, Tensor narrowed);
  void (*adam_update)(Tensor value, Tensor gradient, Tensor mean, Tensor variance, AdamStep step);
  // Adds the number of infinities and NaNs to the one uint32 in `overflows`.
  void (*count_overflows)(Tensor gradient, Tensor overflows);
} Ops;

extern const Ops ops_cpu, ops_gpu;

static inline const Ops *ops_for(Tensor first) {
  return first.device == DEVICE_CPU ? &ops_cpu : &ops_gpu;
}

// The compiled kernels, as the engine loads them: their images and their mangled names.
#pragma once

#include <stdbool.h>

typedef enum {
  KERNEL_UNPACK_IMAGES,
  KERNEL_LINEAR_FORWARD,
  KERNEL_LINEAR_BACKWARD_INPUT,
  KERNEL_LINEAR_BACKWARD_WEIGHT,
  KERNEL_LINEAR_BACKWARD_BIAS,
  KERNEL_RELU_FORWARD,
  KERNEL_RELU_BACKWARD,
  KERNEL_DROPOUT,
  KERNEL_SOFTMAX_CROSS_ENTROPY,
  KERNEL_ACCUMULATE,
  KERNEL_NARROW,
  KERNEL_ADAM_UPDATE,
  KERNEL_COUNT_OVERFLOWS,
  KERNEL_COUNT_OVERFLOWS_WRONG_MASK,
  KERNEL_COUNT
} Kernel;

// The oldest architecture that kernels_image runs on, as in sm_75.
enum { KERNELS_OLDEST_ARCHITECTURE = 75 };

// A fatbin with PTX for the oldest architecture and machine code for common ones.
const void *kernels_image(void);
// A fatbin with nothing that runs on `architecture`.
const void *kernels_image_unfit_for(int architecture);

// The name of the kernel's instance for float or for __half. Some kernels have only one.
const char *kernels_name(Kernel kernel, bool half);

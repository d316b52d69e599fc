// The kernels in which a thread takes one element.
#pragma once

#include "kernels/threads.cuh"

#include <cuda_fp16.h>

template <typename T> __global__ void unpack_images(const PackedBatch *batch, T *images) {
  int index = thread_index();
  if (index < batch->count)
    images[index] = packed_pixel(batch, index);
}

template <typename T> __global__ void relu_forward(T *values, int count) {
  int index = thread_index();
  if (index < count)
    values[index] = rectified(values[index]);
}

template <typename T> __global__ void relu_backward(const T *output, T *gradient, int count) {
  int index = thread_index();
  if (index < count)
    gradient[index] = float(output[index]) > 0 ? gradient[index] : T(0.0f);
}

template <typename T>
__global__ void dropout(T *values, const uint32_t *generator, uint64_t position, float rate,
                        int count) {
  int index = thread_index();
  if (index < count)
    values[index] = dropped_out(values[index], generator, position + index, rate);
}

__global__ void accumulate(float *total, const float *addend, int count) {
  int index = thread_index();
  if (index < count)
    total[index] += addend[index];
}

__global__ void narrow(const float *wide, __half *narrowed, int count) {
  int index = thread_index();
  if (index < count)
    narrowed[index] = wide[index];
}

__global__ void adam_update(float *value, const float *gradient, float *mean, float *variance,
                            AdamStep step, int count) {
  int index = thread_index();
  if (index < count)
    adam_move(&value[index], gradient[index], &mean[index], &variance[index], step);
}

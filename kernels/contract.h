// What the kernels and the engine's C code must agree on: the shapes of launches, the structs that
// cross between them, and the formulas that the CPU back end shares. Both C and CUDA C++.
#pragma once

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define EVERYWHERE __host__ __device__ inline
#else
#define EVERYWHERE static inline
#endif

enum {
  WARP_LANES = 32,
  BLOCK_THREADS = 128,
  // In a matrix product each thread keeps this many rows and columns of sums in registers.
  TILE_ROWS = 8,
  TILE_COLUMNS = 4,
  // The number of gradients that one thread of count_overflows looks at.
  OVERFLOW_RUN = 8,
  GENERATOR_WORDS = 2,
};

// The columns of the scores that softmax_cross_entropy gives each sample.
enum { SCORE_LOSS, SCORE_HIT, SCORE_COLUMNS };

// A batch as it is kept in device memory: bytes, to be widened and blended where they are used.
typedef struct PackedBatch {
  const uint8_t *pixels;
  const uint8_t *partners; // The images that mixup blends in, or null.
  float share;             // The weight of `pixels` in that blend.
  int count;               // Of pixels.
} PackedBatch;

typedef struct AdamStep {
  float rate; // With both bias corrections folded in.
  float mean_decay, variance_decay, epsilon;
  float gradient_scale; // Undoes loss scaling.
} AdamStep;

EVERYWHERE int divide_up(int count, int size) {
  return (count + size - 1) / size;
}

// One pixel of a batch, between -1 and 1.
EVERYWHERE float packed_pixel(const PackedBatch *batch, int index) {
  float value = batch->pixels[index];
  if (batch->partners)
    value = batch->share * value + (1 - batch->share) * batch->partners[index];
  return value * (2.0f / UINT8_MAX) - 1;
}

// Lets NaN through, so that a broken model shows in its loss.
EVERYWHERE float rectified(float value) {
  return value < 0 ? 0 : value;
}

// MurmurHash3's finaliser.
EVERYWHERE uint32_t scrambled(uint32_t bits) {
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bU;
  bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
  return bits ^ (bits >> 16);
}

// The draw depends on the position alone, so the backward pass can repeat it, and splitting a batch
// between passes or GPUs does not change it.
EVERYWHERE float dropped_out(float value, const uint32_t *generator, uint64_t position,
                             float rate) {
  uint32_t low = scrambled(generator[0] ^ (uint32_t)position);
  uint32_t draw = scrambled(low + generator[1] + (uint32_t)(position >> 32));
  return (float)draw * 0x1p-32f < rate ? 0 : value / (1 - rate);
}

EVERYWHERE void adam_move(float *value, float gradient, float *mean, float *variance,
                          AdamStep step) {
  gradient *= step.gradient_scale;
  float new_mean = step.mean_decay * *mean + (1 - step.mean_decay) * gradient;
  float new_variance =
      step.variance_decay * *variance + (1 - step.variance_decay) * gradient * gradient;
  *value -= step.rate * new_mean / (sqrtf(new_variance) + step.epsilon);
  *mean = new_mean;
  *variance = new_variance;
}

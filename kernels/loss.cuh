// The loss, and the loss scaler's search for gradients that overflowed.
#pragma once

#include "kernels/threads.cuh"

// A thread takes one sample. Each row of `labels` sums to 1.
template <typename T>
__global__ void softmax_cross_entropy(const T *logits, const float *labels, T *gradient,
                                      float *scores, float gradient_scale, int samples,
                                      int classes) {
  int sample = thread_index();
  if (sample >= samples)
    return;
  int first = sample * classes, end = first + classes;

  int best = first;
  for (int index = first + 1; index < end; index++)
    best = float(logits[index]) > float(logits[best]) ? index : best;
  float peak = logits[best], total = 0;
  for (int index = first; index < end; index++)
    total += expf(float(logits[index]) - peak);

  float log_total = logf(total), loss = 0;
  for (int index = first; index < end; index++) {
    float log_chance = float(logits[index]) - peak - log_total;
    loss -= labels[index] * log_chance;
    gradient[index] = (expf(log_chance) - labels[index]) * gradient_scale;
  }
  scores[sample * SCORE_COLUMNS + SCORE_LOSS] = loss;
  scores[sample * SCORE_COLUMNS + SCORE_HIT] = labels[best];
}

// Adds the number of infinities and NaNs in `gradient` to `overflows`. A warp makes one atomic
// addition for each stretch in which it finds any.
//
// The shuffle is in a branch that some lanes skip, by their data, and then carry on. Where ptxas
// can prove that a warp's live lanes are together it drops the mask, and hardware would not notice
// a wrong one.
template <bool WrongMask>
__global__ void count_overflows(const float *gradient, uint32_t *overflows, int count) {
  constexpr int STRETCH = WARP_LANES * OVERFLOW_RUN;
  int warps = gridDim.x * (BLOCK_THREADS / WARP_LANES);
  for (int first = warp_index() * STRETCH; first < count; first += warps * STRETCH) {
    uint32_t found = 0;
    for (int run = 0; run < OVERFLOW_RUN; run++) {
      int index = first + run * WARP_LANES + lane_index();
      found += index < count && !isfinite(gradient[index]);
    }

    unsigned finders = __ballot_sync(ALL_LANES, found > 0);
    if (found > 0) {
      unsigned mask = WrongMask ? ~finders : finders; // The mistake of amp-shuffle.
      uint32_t total = 0;
      for (unsigned rest = finders; rest; rest &= rest - 1)
        total += __shfl_sync(mask, found, __ffs(rest) - 1);
      if (lane_index() == __ffs(finders) - 1)
        atomicAdd(overflows, total);
    }
  }
}

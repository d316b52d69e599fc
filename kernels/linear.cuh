// The products of a linear layer, whose weight is [outputs, inputs]. Sums are float whatever T is,
// and their order is fixed. A warp reads either neighbouring elements or a single one.
//
// A tile that hangs over an edge reads the last row or column again and stores nothing for it,
// which keeps bounds checks out of the inner loops.
#pragma once

#include "kernels/threads.cuh"

using Tile = float[TILE_ROWS * TILE_COLUMNS];

// Walks `terms` steps along the rows and the columns of a tile, adding up their products.
template <typename T>
__device__ inline void sum_products(Tile &sums, const T *(&rows)[TILE_ROWS], int row_step,
                                    const T *(&columns)[TILE_COLUMNS], int column_step, int terms) {
#pragma unroll 4
  for (int term = 0; term < terms; term++) {
    float factors[TILE_COLUMNS];
    for (int column = 0; column < TILE_COLUMNS; column++) {
      factors[column] = *columns[column];
      columns[column] += column_step;
    }
    for (int row = 0; row < TILE_ROWS; row++) {
      float factor = *rows[row];
      rows[row] += row_step;
      for (int column = 0; column < TILE_COLUMNS; column++)
        sums[row * TILE_COLUMNS + column] += factor * factors[column];
    }
  }
}

// Adds up the lanes' arrays, and gives lane N the Nth element of the total. In each round a lane
// keeps half of its elements and trades the rest, which takes 31 shuffles in place of 160.
template <int Count> __device__ inline float warp_total(const float (&held)[Count]) {
  if constexpr (Count == 1) {
    return held[0];
  } else {
    constexpr int HALF = Count / 2;
    bool upper = lane_index() & HALF;
    float kept[HALF];
#pragma unroll
    for (int place = 0; place < HALF; place++) {
      float low = held[place], high = held[place + HALF];
      kept[place] = (upper ? high : low) + __shfl_xor_sync(ALL_LANES, upper ? low : high, HALF);
    }
    return warp_total(kept);
  }
}

// output = input * transpose(weight) + bias. A warp makes one tile, and its lanes share the inputs.
template <typename T>
__global__ void linear_forward(const T *input, const T *weight, const float *bias, T *output,
                               int samples, int inputs, int outputs) {
  int tiles_across = divide_up(outputs, TILE_COLUMNS);
  int first_row = warp_index() / tiles_across * TILE_ROWS;
  int first_column = warp_index() % tiles_across * TILE_COLUMNS;
  int lane = lane_index();
  if (first_row >= samples)
    return;

  const T *rows[TILE_ROWS], *columns[TILE_COLUMNS];
  for (int row = 0; row < TILE_ROWS; row++)
    rows[row] = input + min(first_row + row, samples - 1) * inputs + lane;
  for (int column = 0; column < TILE_COLUMNS; column++)
    columns[column] = weight + min(first_column + column, outputs - 1) * inputs + lane;
  Tile sums = {};
  sum_products(sums, rows, WARP_LANES, columns, WARP_LANES, inputs / WARP_LANES);
  sum_products(sums, rows, 0, columns, 0, lane < inputs % WARP_LANES);

  static_assert(TILE_ROWS * TILE_COLUMNS == WARP_LANES, "each lane stores one sum");
  float sum = warp_total(sums);
  int row = first_row + lane / TILE_COLUMNS, column = first_column + lane % TILE_COLUMNS;
  if (row < samples && column < outputs)
    output[row * outputs + column] = sum + bias[column];
}

// Hands `store` each element of left * right, where left[row, term] is at
// row * row_stride + term * term_stride and right is [terms, width]. Lanes take adjacent columns.
template <typename T, typename Store>
__device__ inline void multiply(const T *left, int row_stride, int term_stride, const T *right,
                                int height, int width, int terms, Store store) {
  int tiles_across = divide_up(width, TILE_COLUMNS * WARP_LANES);
  int first_row = warp_index() / tiles_across * TILE_ROWS;
  int first_column = warp_index() % tiles_across * TILE_COLUMNS * WARP_LANES + lane_index();
  if (first_row >= height)
    return;

  const T *rows[TILE_ROWS], *columns[TILE_COLUMNS];
  for (int row = 0; row < TILE_ROWS; row++)
    rows[row] = left + min(first_row + row, height - 1) * row_stride;
  for (int column = 0; column < TILE_COLUMNS; column++)
    columns[column] = right + min(first_column + column * WARP_LANES, width - 1);
  Tile sums = {};
  sum_products(sums, rows, term_stride, columns, width, terms);

#pragma unroll
  for (int row = 0; row < TILE_ROWS; row++) {
#pragma unroll
    for (int column = 0; column < TILE_COLUMNS; column++) {
      int across = first_column + column * WARP_LANES;
      if (first_row + row < height && across < width)
        store((first_row + row) * width + across, sums[row * TILE_COLUMNS + column]);
    }
  }
}

// input_gradient = output_gradient * weight
template <typename T>
__global__ void linear_backward_input(const T *output_gradient, const T *weight, T *input_gradient,
                                      int samples, int inputs, int outputs) {
  multiply(output_gradient, outputs, 1, weight, samples, inputs, outputs,
           [=](int index, float sum) { input_gradient[index] = sum; });
}

// weight_gradient += transpose(output_gradient) * input
template <typename T>
__global__ void linear_backward_weight(const T *output_gradient, const T *input,
                                       float *weight_gradient, int samples, int inputs,
                                       int outputs) {
  multiply(output_gradient, 1, outputs, input, outputs, inputs, samples,
           [=](int index, float sum) { weight_gradient[index] += sum; });
}

// bias_gradient += the sum of output_gradient's rows. A thread takes one output.
template <typename T>
__global__ void linear_backward_bias(const T *output_gradient, float *bias_gradient, int samples,
                                     int outputs) {
  int output = thread_index();
  if (output >= outputs)
    return;
  float sum = 0;
  for (int sample = 0; sample < samples; sample++)
    sum += float(output_gradient[sample * outputs + output]);
  bias_gradient[output] += sum;
}

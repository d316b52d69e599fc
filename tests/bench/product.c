// The engine's matrix product on the GPU, and the same sums in scalar C. Prints the times as JSON.
// usage: bench_product COUNT
#include "engine/driver.h"
#include "engine/gpu.h"
#include "engine/ops.h"
#include "tests/bench/clock.h"

#include <stdio.h>
#include <stdlib.h>

// The first layer of `train` on Fashion-MNIST.
enum { SAMPLES = 64, INPUTS = 784, OUTPUTS = 128, GPU = 0 };
enum { INPUT, WEIGHT, BIAS, OUTPUT, TENSORS };

static Tensor filled(const char *name, Shape shape) {
  Tensor tensor = tensor_new(tensor_name("product", name), DEVICE_CPU, F32, shape);
  for (int64_t i = 0; i < tensor_count(tensor); i++)
    ((float *)tensor.data)[i] = (float)(scrambled(i + shape.rows) % 17) - 8;
  return tensor;
}

typedef void Product(const float *input, const float *weight, const float *bias, float *output);

static void multiply_plainly(const float *input, const float *weight, const float *bias,
                             float *output) {
  for (long sample = 0; sample < SAMPLES; sample++)
    for (long column = 0; column < OUTPUTS; column++) {
      float sum = 0;
      for (long term = 0; term < INPUTS; term++)
        sum += input[sample * INPUTS + term] * weight[column * INPUTS + term];
      output[sample * OUTPUTS + column] = sum + bias[column];
    }
}

// As the kernel does it. No sum waits for the one before, so this is the faster of the two.
static void multiply_by_tiles(const float *input, const float *weight, const float *bias,
                              float *output) {
  for (long top = 0; top < SAMPLES; top += TILE_ROWS)
    for (long left = 0; left < OUTPUTS; left += TILE_COLUMNS) {
      float sums[TILE_ROWS][TILE_COLUMNS] = {0};
      for (long term = 0; term < INPUTS; term++)
#pragma GCC unroll 8
        for (long row = 0; row < TILE_ROWS; row++)
#pragma GCC unroll 4
          for (long column = 0; column < TILE_COLUMNS; column++)
            sums[row][column] +=
                input[(top + row) * INPUTS + term] * weight[(left + column) * INPUTS + term];
      for (long row = 0; row < TILE_ROWS; row++)
        for (long column = 0; column < TILE_COLUMNS; column++)
          output[(top + row) * OUTPUTS + left + column] = sums[row][column] + bias[left + column];
    }
}

// The values are small whole numbers, so the sums are exact in any order.
static double time_on_host(Product *product, const Tensor *tensors, const float *expected) {
  float *output = tensors[OUTPUT].data;
  tensor_zero(tensors[OUTPUT]);
  double start = nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID);
  product(tensors[INPUT].data, tensors[WEIGHT].data, tensors[BIAS].data, output);
  double time = nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID) - start;
  for (int64_t i = 0; i < tensor_count(tensors[OUTPUT]); i++)
    if (output[i] != expected[i]) {
      fputs("bench_product: the products differ\n", stderr);
      exit(1);
    }
  return time;
}

static double time_on_gpu(const Tensor *tensors) {
  double start = nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID);
  ops_gpu.linear_forward(tensors[INPUT], tensors[WEIGHT], tensors[BIAS], tensors[OUTPUT]);
  DRIVER_CALL(cuCtxSynchronize);
  return nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID) - start;
}

int main(int argc, char **argv) {
  long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
  const char *trouble = count > 0 ? driver_start() : "give the number of products";
  if (trouble) {
    fprintf(stderr, "bench_product: %s\n", trouble);
    return 2;
  }
  gpu_open(GPU);
  Tensor here[TENSORS] = {
      filled("input", (Shape){SAMPLES, INPUTS}), filled("weight", (Shape){OUTPUTS, INPUTS}),
      filled("bias", (Shape){OUTPUTS}), filled("output", (Shape){SAMPLES, OUTPUTS})};
  Tensor there[TENSORS];
  for (int i = 0; i < TENSORS; i++)
    there[i] = tensor_to(here[i], GPU);
  time_on_gpu(there); // which loads the kernel
  const float *expected = tensor_to(there[OUTPUT], DEVICE_CPU).data;

  double plain = 0, tiled = 0, simulated = 0;
  for (long round = 0; round < count; round++) {
    plain += time_on_host(multiply_plainly, here, expected) / (double)count;
    tiled += time_on_host(multiply_by_tiles, here, expected) / (double)count;
    simulated += time_on_gpu(there) / (double)count;
  }
  printf("{\"plain_ns\": %f, \"tiled_ns\": %f, \"simulated_ns\": %f}\n", plain, tiled, simulated);
  return 0;
}

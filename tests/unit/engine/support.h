// What the engine's unit tests share: tensors of known contents, and comparing them.
#pragma once

#include "engine/random.h"
#include "engine/tensor.h"
#include "tests/unit/unit.h"

// On the CPU, with values between -1 and 1. `dtype` is F32 or F16.
Tensor random_tensor(Random *random, Dtype dtype, Shape shape);
// Of a tensor of F32, F16 or U32, on any device.
double element_of(Tensor tensor, int64_t index);
void set_element(Tensor tensor, int64_t index, float value);

void assert_near(double actual, double expected, double tolerance);
// The tolerance is relative for elements above 1.
void assert_tensors_near(Tensor actual, Tensor expected, double tolerance);
// Frees `problem`.
void assert_problem(char *problem, const char *expected);

// A group's setup and teardown, which give it the simulator's two GPUs.
int open_gpus(void **state);
int close_gpus(void **state);

// The engine's one CUDA module. The kernels keep their C++ names, from which a tracer can read the
// types of their parameters; kernels.c lists those names for the engine.
#include "kernels/linear.cuh"
#include "kernels/loss.cuh"
#include "kernels/pointwise.cuh"

#define INSTANTIATE(T)                                                                           \
  template __global__ void unpack_images(const PackedBatch *, T *);                              \
  template __global__ void linear_forward(const T *, const T *, const float *, T *, int, int,    \
                                          int);                                                  \
  template __global__ void linear_backward_input(const T *, const T *, T *, int, int, int);      \
  template __global__ void linear_backward_weight(const T *, const T *, float *, int, int, int); \
  template __global__ void linear_backward_bias(const T *, float *, int, int);                   \
  template __global__ void relu_forward(T *, int);                                               \
  template __global__ void relu_backward(const T *, T *, int);                                   \
  template __global__ void dropout(T *, const uint32_t *, uint64_t, float, int);                 \
  template __global__ void softmax_cross_entropy(const T *, const float *, T *, float *, float,  \
                                                 int, int);

INSTANTIATE(float)
INSTANTIATE(__half)

template __global__ void count_overflows<false>(const float *, uint32_t *, int);
template __global__ void count_overflows<true>(const float *, uint32_t *, int);

// Kernels whose parameters the tests know.
#ifndef NO_KERNELS

struct Shape {
  const float *values;
  int rows, columns;
  double scale;
};

struct Large {
  char bytes[5000];
};

extern "C" __global__ void scale(float *out, const float *in, int count, float factor) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count)
    out[index] = in[index] * factor;
}

extern "C" __global__ void scale_nothing() {}

extern "C" __global__ void offsets(char *out, unsigned long long offset, long long stride,
                                   unsigned long long stored, void *unused) {
  out[offset] = 1;
  reinterpret_cast<unsigned long long *>(out)[stride * threadIdx.x] = stored;
}

extern "C" __global__ void by_value(char flag, Shape shape, short step, float *out) {
  out[step] = flag ? shape.values[shape.rows * shape.columns] : shape.scale;
}

extern "C" __global__ void large(int index, Large table, char *out) {
  *out = table.bytes[index];
}

extern "C" __global__ void walk(int *first, int *last) {
  for (int *at = first; at != last; at++)
    *at = 0;
}

#endif

__global__ void step(float *values, const float *amounts, int number) {
  values[threadIdx.x] += amounts[threadIdx.x] * number;
}

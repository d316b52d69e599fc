// Kernels for the tests of the simulator's driver.
extern "C" {

__device__ int counter = 41;

__global__ void add(int *target, const int *source, int amount) {
  target[threadIdx.x] = source[threadIdx.x] + amount;
}

__global__ void bump_counter() {
  counter++;
}

__global__ void wait_for(volatile int *flag) {
  while (!*flag) {
  }
}

__global__ void stop() {
  __trap();
}

__global__ void pass_through_heap(int *result) {
  volatile int *block = static_cast<int *>(malloc(sizeof(int)));
  *block = 7;
  *result = *block;
  free(const_cast<int *>(block));
}
}

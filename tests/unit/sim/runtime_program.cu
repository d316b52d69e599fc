// The smallest program that needs the CUDA Runtime to start.
int main() {
  void *buffer;
  return cudaMalloc(&buffer, 1) != cudaSuccess;
}

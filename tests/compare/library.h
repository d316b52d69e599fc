// Behaves as NVIDIA's libraries do: what it launches for one call depends on the card.
#pragma once

#include <cuda.h>

__attribute__((visibility("default"))) void cublasStandIn(CUfunction kernel, CUdeviceptr buffer);

// The nodes by which a graph allocates and frees. Such memory has its address and its bytes from
// the time that its node is made.
#pragma once

#include "sim/driver/space.h"
#include "sim/driver/stream.h"

typedef struct {
  Work work;
  Region *region;
  CUDA_MEM_ALLOC_NODE_PARAMS description; // of an allocation; it owns its accessDescs
} MemoryWork;

// Sets `description->dptr`.
CUresult graph_memory_new_allocation(CUDA_MEM_ALLOC_NODE_PARAMS *description, Work **work);
CUresult graph_memory_new_free(CUdeviceptr address, Work **work);

// Frees memory that is in no pool: in a stream's order, or for NULL, at once.
void graph_memory_free(Region *region, Stream *stream);

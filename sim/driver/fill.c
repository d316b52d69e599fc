// The entry points for memsets: of a line or a plane, at once or in a stream, in three widths.
#include "sim/driver/transfer.h"

#define FILL(pitch, width, height, stream, asynchronous)                                    \
  ENTER();                                                                                  \
  CUDA_MEMSET_NODE_PARAMS fill = {target, (pitch), value, sizeof value, (width), (height)}; \
  return transfer_fill(&fill, (stream), (asynchronous))

#define FILLS(bits)                                                                         \
  CUresult cuMemsetD##bits##_v2(CUdeviceptr target, uint##bits##_t value, size_t count) {   \
    FILL(0, count, 1, NULL, false);                                                         \
  }                                                                                         \
  CUresult cuMemsetD##bits##Async(CUdeviceptr target, uint##bits##_t value, size_t count,   \
                                  CUstream stream) {                                        \
    FILL(0, count, 1, stream, true);                                                        \
  }                                                                                         \
  CUresult cuMemsetD2D##bits##_v2(CUdeviceptr target, size_t pitch, uint##bits##_t value,   \
                                  size_t width, size_t height) {                            \
    FILL(pitch, width, height, NULL, false);                                                \
  }                                                                                         \
  CUresult cuMemsetD2D##bits##Async(CUdeviceptr target, size_t pitch, uint##bits##_t value, \
                                    size_t width, size_t height, CUstream stream) {         \
    FILL(pitch, width, height, stream, true);                                               \
  }

FILLS(8)
FILLS(16)
FILLS(32)

// A stream's writes of single words, and its waits for them.
#pragma once

#include "sim/driver/queue.h"

typedef struct {
  Work work;
  unsigned count;
  CUstreamBatchMemOpParams items[];
} ValueWork;

CUresult stream_value_new(Context *context, const CUstreamBatchMemOpParams *items, unsigned count,
                          Work **work);

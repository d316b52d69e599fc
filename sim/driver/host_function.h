// The program's own functions, run in a stream's order.
#pragma once

#include "sim/driver/queue.h"

typedef struct {
  Work work;
  CUhostFn function;
  CUstreamCallback callback; // the older kind, which also hears of a fault
  CUstream stream;           // as the callback is told it
  void *data;
} HostWork;

CUresult host_function_new(CUhostFn function, void *data, Work **work);

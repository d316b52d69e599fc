// A trace as a timeline for Perfetto. Each process has its threads' calls inside their NVTX ranges,
// its streams' work at the time when it was queued, its memory, and its findings.
#pragma once

#include "trace/store/store.h"

#include <stdio.h>

// Check the store and the file for an error afterwards.
void perfetto_write(FILE *out, Store *store);

// What the kernels and their callers share.
#pragma once

enum { WARP = 32, BYTES = WARP * sizeof(float) };

typedef struct Parts {
  int count;
  float *parts[3];
} Parts;

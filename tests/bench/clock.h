// Clocks for the benchmark's programs.
#pragma once

#include <time.h>

static inline double nanoseconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

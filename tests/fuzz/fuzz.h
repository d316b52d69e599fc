// What libFuzzer calls, and what the targets share.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void fuzz_require(int condition) {
  if (!condition)
    abort();
}

// The input up to its first NUL, for the caller to free.
static inline char *fuzz_string(const uint8_t *data, size_t size) {
  return strndup((const char *)data, size);
}

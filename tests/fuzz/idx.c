#include "engine/idx.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Idx idx;
  char *problem = idx_parse(data, size, &idx);
  fuzz_require(!problem == (idx.values != NULL));
  free(problem);
  idx_free(&idx);
  return 0;
}

#include "image/signature.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  ImageType types[8];
  char *name = fuzz_string(data, size);
  fuzz_require(image_signature(name, types, sizeof types / sizeof *types) >= -1);
  free(name);
  return 0;
}

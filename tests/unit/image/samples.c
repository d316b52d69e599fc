#include "tests/unit/image/samples.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/unit.h"

enum { LARGEST_SAMPLE = 1 << 18 };

Sample sample_load(const char *name) {
  char path[PATH_MAX];
  (void)snprintf(path, sizeof path, "%s/%s", IMAGES, name);
  FILE *file = fopen(path, "rb");
  assert_non_null(file);
  Sample sample = {calloc(LARGEST_SAMPLE + 1, 1)};
  sample.size = fread(sample.bytes, 1, LARGEST_SAMPLE, file);
  assert_true(feof(file));
  (void)fclose(file);
  sample.image = image_from_bytes(sample.bytes, sample.size);
  return sample;
}

#include "analyzer/compare/baseline.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_CALLS = 1 << 12 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Outline *outline = outline_new();
  char *problem = baseline_parse_bytes(outline, data, size, MOST_CALLS);
  if (!problem) {
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    baseline_write(out, outline);
    fclose(out);
    // What was accepted is written as a baseline that is accepted too.
    Outline *again = outline_new();
    fuzz_require(!baseline_parse_bytes(again, text, length, MOST_CALLS));
    outline_free(again);
    free(text);
  }
  free(problem);
  outline_free(outline);
  return 0;
}

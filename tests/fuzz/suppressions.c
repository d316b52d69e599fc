#include "analyzer/findings/suppressions.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Suppressions rules = {0};
  char *text = fuzz_string(data, size);
  free(suppressions_parse(&rules, text, "rules"));
  json_t *finding = json_pack("{ss ss s[{ss ss}]}", "kind", "leak", "kernel", "step<float>",
                              "stack", "function", "aaaaaaaaaaaaaaaaaaaaaaaa", "file", "a/b.c");
  suppressions_match(&rules, finding);
  json_decref(finding);
  suppressions_free(&rules);
  free(text);
  return 0;
}

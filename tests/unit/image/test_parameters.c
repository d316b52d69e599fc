#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "image/parameters.h"
#include "tests/unit/image/samples.h"
#include "tests/unit/unit.h"

enum { CAPACITY = 8, TEXT_SIZE = 1024 };

// `expected` has "OFFSET+SIZE" and a mark for each: P for a pointer, I for an integer, or ?.
static void check(Image image, const char *kernel, unsigned arch, const char *expected) {
  ImageParameter parameters[CAPACITY];
  int count = image_parameters(&image, kernel, arch, parameters, CAPACITY);
  char text[TEXT_SIZE] = "";
  for (int index = 0; index < count; index++)
    (void)sprintf(text + strlen(text), "%s%u+%u%c", index ? " " : "", parameters[index].offset,
                  parameters[index].size, "?PIF"[parameters[index].use]);
  assert_string_equal(count < 0 ? "none" : text, expected);
}

static void check_sample(const char *name, const char *kernel, unsigned arch,
                         const char *expected) {
  Sample sample = sample_load(name);
  check(sample.image, kernel, arch, expected);
  free(sample.bytes);
}

// The body has the two parameters in registers a and b.
static void check_body(const char *body, const char *expected) {
  char text[TEXT_SIZE];
  (void)snprintf(text, sizeof text,
                 ".version 7.0\n.target sm_75\n// .entry k(.param .u32 x) {}\n"
                 ".entry k(.param.u64 first, .param .b64 second) .maxntid 1, 1, 1 {\n"
                 "ld.param.u64 a, [first]; ld.param.u64 b, [second]; %s }\n"
                 ".entry later() { st.u32 [b], 0; }",
                 body);
  check(image_from_pointer(text), "k", 0, expected);
}

TEST(every_image_with_ptx_gives_layout_and_use) {
  const char *names[] = {"plain.ptx", "debug.ptx", "lines.cubin", "zstd.fatbin", "lz4.fatbin"};
  for (size_t index = 0; index < sizeof names / sizeof *names; index++) {
    check_sample(names[index], "scale", 0, "0+8P 8+8P 16+4I 20+4F");
    check_sample(names[index], "scale_nothing", 90, "");
    check_sample(names[index], "offsets", 90, "0+8P 8+8I 16+8I 24+8? 32+8?");
    check_sample(names[index], "by_value", 86, "0+1I 8+24? 32+2I 40+8P");
    check_sample(names[index], "large", 120, "0+4I 4+5000? 5008+8P");
    check_sample(names[index], "scal", 90, "none");
  }
}

TEST(a_cubin_gives_only_the_layout) {
  check_sample("plain.cubin", "by_value", 80, "0+1? 8+24? 32+2? 40+8?");
  check_sample("plain.cubin", "large", 80, "0+4? 4+5000? 5008+8?");
}

TEST(newer_ptx_marks_even_an_unused_pointer) {
  check_sample("marked.ptx", "offsets", 0, "0+8P 8+8I 16+8I 24+8? 32+8P");
}

TEST(a_pointer_that_a_loop_advances_is_a_pointer) {
  check_sample("plain.ptx", "walk", 0, "0+8P 8+8P");
}

TEST(a_use_is_named_only_where_the_body_shows_it) {
  static const char *const CASES[][2] = {
      {"add.s64 c, a, b; st.u32 [c], 0;", "0+8? 8+8?"},
      {"add.s64 c, a, b; st.u32 [c], 0; @!p ld.u32 r, [b+-4];", "0+8I 8+8P"},
      {"ld.u64 c, [a]; add.s64 b, c, b; st.u32 [b], 0;", "0+8P 8+8?"},
      {"mov.u64 c, table; add.s64 c, c, b; ld.global.u32 r, [c];", "0+8? 8+8?"},
      {"mov.u64 c, 0; add.s64 c, c, b; ld.u32 r, [c];", "0+8? 8+8?"},
      {"mad.wide.u32 c, r, 4, a; top: red.add.u32 [c], 1;", "0+8P 8+8?"},
      {"ld.shared::cta.u32 r, [a]; st.local.u32 [b], r;", "0+8? 8+8?"},
      {"st.global.u64 [a], b;", "0+8P 8+8?"},
      {"mul.lo.s64 c, a, 31; st.u64 [a], c;", "0+8P 8+8?"},
      {"ld.v2.u64 {c, b}, [a]; st.u32 [b], 0;", "0+8P 8+8?"},
      {"cvt.u64.u32 c, r; setp.lt.u64 p, c, b; setp.lt.u64 p, a, 4096;", "0+8? 8+8I"},
      {"setp.lt.u64 p, a, b; sub.s64 c, b, a; and.b64 c, a, 15;", "0+8? 8+8?"},
      {"{ .loc 1 2 3\n cvta.to.global.u64 c, b; } st.u32 [a], 0;", "0+8P 8+8P"},
  };
  for (size_t index = 0; index < sizeof CASES / sizeof *CASES; index++)
    check_body(CASES[index][0], CASES[index][1]);
}

TEST(a_list_that_cannot_be_laid_out_is_refused) {
  const char *lists[] = {".param .b8 x[40000]", ".param .b8 x[20000], .param .b8 y[20000]",
                         ".param .texref x", ".param x", ".param .u32 x .param .u32 y"};
  for (size_t index = 0; index < sizeof lists / sizeof *lists; index++) {
    char text[TEXT_SIZE];
    (void)snprintf(text, sizeof text, ".version 7.0 .target sm_75 .entry k(%s) {}", lists[index]);
    check(image_from_pointer(text), "k", 0, "none");
  }
}

TEST(a_short_array_still_learns_the_count) {
  Sample sample = sample_load("plain.cubin");
  ImageParameter parameters[2] = {0};
  assert_int_equal(image_parameters(&sample.image, "scale", 0, parameters, 1), 4);
  assert_int_equal(parameters[0].size, 8);
  assert_int_equal(parameters[1].size, 0);
  free(sample.bytes);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_image_with_ptx_gives_layout_and_use),
      cmocka_unit_test(a_cubin_gives_only_the_layout),
      cmocka_unit_test(newer_ptx_marks_even_an_unused_pointer),
      cmocka_unit_test(a_pointer_that_a_loop_advances_is_a_pointer),
      cmocka_unit_test(a_use_is_named_only_where_the_body_shows_it),
      cmocka_unit_test(a_list_that_cannot_be_laid_out_is_refused),
      cmocka_unit_test(a_short_array_still_learns_the_count),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/memory.h"
#include "sim/spec/spec.h"
#include "tests/unit/unit.h"

#include <cuda.h>
#include <string.h>

static SimSpec parsed(const char *text) {
  SimSpec spec;
  char error[200];
  assert_true(sim_spec_parse(text, &spec, error, sizeof error));
  return spec;
}

TEST(an_empty_spec_gives_the_defaults) {
  SimSpec spec = parsed("");
  assert_int_equal(spec.devices, 2);
  assert_int_equal(spec.arch, 75);
  assert_int_equal(spec.memory, 1 << 30);
  assert_int_equal(spec.driver, CUDA_VERSION);
  assert_true(spec.peer && !spec.hmm && !spec.stats);
  assert_int_equal(parsed(NULL).devices, 2);
}

TEST(a_spec_reads_as_people_type_it) {
  SimSpec spec =
      parsed("\xef\xbb\xbf devices = 4, ARCH=SM_120,,peer=0,hmm=1,driver=12020,stats=1\r\n");
  assert_int_equal(spec.devices, 4);
  assert_int_equal(spec.arch, 120);
  assert_int_equal(spec.driver, 12020);
  assert_true(!spec.peer && spec.hmm && spec.stats);
  assert_int_equal(parsed("memory=80G").memory, UINT64_C(80) << 30);
  assert_int_equal(parsed("memory=3 MiB").memory, 3 << 20);
  assert_int_equal(parsed("memory=64kb").memory, 64 << 10);
  assert_int_equal(parsed("memory=5000").memory, 5000);
}

TEST(a_bad_spec_names_its_mistake) {
  static const char *const cases[][2] = {
      {"gpus=2", "'gpus'"},
      {"devices", "devices must be"},
      {"devices=17", "not '17'"},
      {"devices=-1", "not '-1'"},
      {"arch=89", "such as sm_89"},
      {"memory=1.5G", "not '1.5G'"},
      {"memory=17179869185G", "memory must be"},
      {"memory=0", "memory must be"},
      {"peer=yes", "0 or 1"},
      {"driver=13", "such as 12090"},
      {"\033[2J=1", "'?[2J'"},
      {"memory=1111111111111111111111111111111111111111111111111111111111111111111", "too long"},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    SimSpec spec;
    char error[200];
    assert_false(sim_spec_parse(cases[i][0], &spec, error, sizeof error));
    if (!strstr(error, cases[i][1]))
      fail_msg("%s gave: %s", cases[i][0], error);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_empty_spec_gives_the_defaults),
      cmocka_unit_test(a_spec_reads_as_people_type_it),
      cmocka_unit_test(a_bad_spec_names_its_mistake),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "engine/half.h"
#include "tests/unit/unit.h"

#include <math.h>

enum { GREATEST_FINITE = 0x7bff, INFINITE = 0x7c00, SIGN = 0x8000 };

TEST(known_bits_have_known_values) {
  assert_true(half_to_float(0x3c00) == 1);
  assert_true(half_to_float(0xc100) == -2.5f);
  assert_true(half_to_float(0x0001) == 0x1p-24f);
  assert_true(half_to_float(0x0400) == 0x1p-14f);
  assert_true(half_to_float(GREATEST_FINITE) == 65504);
  assert_true(half_to_float(SIGN | INFINITE) == -INFINITY);
  assert_true(isnan(half_to_float(half_from_float(NAN))));
}

TEST(every_number_survives_a_round_trip) {
  for (int bits = 0; bits <= INFINITE; bits++) {
    assert_int_equal(half_from_float(half_to_float(bits)), bits);
    assert_int_equal(half_from_float(-half_to_float(bits)), SIGN | bits);
  }
}

TEST(rounding_goes_to_the_nearest_and_ties_to_even) {
  for (int bits = 0; bits < GREATEST_FINITE; bits++) {
    float middle = (half_to_float(bits) + half_to_float(bits + 1)) / 2;
    assert_int_equal(half_from_float(nextafterf(middle, 0)), bits);
    assert_int_equal(half_from_float(middle), bits + bits % 2);
    assert_int_equal(half_from_float(nextafterf(middle, INFINITY)), bits + 1);
  }
}

TEST(what_is_too_large_becomes_infinite) {
  assert_int_equal(half_from_float(65519), GREATEST_FINITE);
  assert_int_equal(half_from_float(65520), INFINITE);
  assert_int_equal(half_from_float(-1e30f), SIGN | INFINITE);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(known_bits_have_known_values),
      cmocka_unit_test(every_number_survives_a_round_trip),
      cmocka_unit_test(rounding_goes_to_the_nearest_and_ties_to_even),
      cmocka_unit_test(what_is_too_large_becomes_infinite),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

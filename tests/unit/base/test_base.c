#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static void assert_printed_as(const char *raw, const char *expected) {
  char *printed = text_printable(raw);
  assert_string_equal(printed, expected);
  free(printed);
}

TEST(control_characters_and_stray_bytes_are_escaped) {
  assert_printed_as("a\033[2Jb\n", "a\\x1b[2Jb\\x0a");
  assert_printed_as("\xc2\x9b", "\\xc2\\x9b");
  assert_printed_as("\xc0\xaf\xe2\x82", "\\xc0\\xaf\\xe2\\x82");
  assert_printed_as("Größe 重み", "Größe 重み");
}

TEST(sizes_take_the_largest_unit_that_fits) {
  assert_string_equal(text_size(1).text, "1 byte");
  assert_string_equal(text_size(2560).text, "2.5 KiB");
  assert_string_equal(text_size((1 << 20) - 1).text, "1.0 MiB");
  assert_string_equal(text_size(UINT64_MAX).text, "16.0 EiB");
}

TEST(a_map_keeps_its_order_while_entries_are_removed) {
  Map map = {0};
  for (uintptr_t i = 1; i <= 1000; i++)
    assert_null(map_put_number(&map, i, (void *)i));
  uintptr_t expected = 1;
  MAP_EACH (entry, &map) {
    assert_ptr_equal(map_value(entry), expected);
    if (expected % 2)
      map_remove_number(&map, expected);
    expected++;
  }
  assert_int_equal(map_count(&map), 500);
  assert_null(map_get_number(&map, 7));
  assert_ptr_equal(map_put_number(&map, 8, &map), 8);
  map_clear(&map, NULL);
  assert_int_equal(map_count(&map), 0);
}

TEST(an_array_keeps_its_items_as_it_grows) {
  ARRAY(int) numbers = {0};
  for (int i = 1; i <= 100; i++)
    ARRAY_PUSH(numbers, i);
  int sum = 0;
  ARRAY_EACH (number, numbers)
    sum += *number;
  assert_int_equal(sum, 5050);
  free(numbers.items);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(control_characters_and_stray_bytes_are_escaped),
      cmocka_unit_test(sizes_take_the_largest_unit_that_fits),
      cmocka_unit_test(a_map_keeps_its_order_while_entries_are_removed),
      cmocka_unit_test(an_array_keeps_its_items_as_it_grows),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/memory.h"
#include "engine/idx.h"
#include "tests/unit/engine/support.h"

#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum { ROOM = 256 };

static const uint8_t TWO_BY_THREE[] = {0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, 10, 20, 30, 40, 50, 255};

static size_t gzip(const uint8_t *bytes, size_t size, uint8_t *target) {
  z_stream stream = {.next_in = bytes, .avail_in = size, .next_out = target, .avail_out = ROOM / 2};
  assert_int_equal(deflateInit2(&stream, 9, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY),
                   Z_OK);
  assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
  deflateEnd(&stream);
  return stream.total_out;
}

static void assert_two_by_three(const uint8_t *bytes, size_t size) {
  Idx idx;
  assert_null(idx_parse(bytes, size, &idx));
  assert_int_equal(idx.rank, 2);
  assert_int_equal(idx.sizes[0], 2);
  assert_int_equal(idx.sizes[1], 3);
  assert_int_equal(idx.count, 6);
  assert_memory_equal(idx.values, ((uint8_t[]){10, 20, 30, 40, 50, 255}), 6);
  idx_free(&idx);
}

static void assert_refused(const uint8_t *bytes, size_t size, const char *reason) {
  Idx idx;
  assert_problem(idx_parse(bytes, size, &idx), reason);
  assert_null(idx.values);
}

TEST(plain_and_gzipped_files_read_the_same) {
  uint8_t packed[ROOM];
  assert_two_by_three(TWO_BY_THREE, sizeof TWO_BY_THREE);
  assert_two_by_three(packed, gzip(TWO_BY_THREE, sizeof TWO_BY_THREE, packed));
}

TEST(a_gzip_file_may_have_several_members) {
  for (size_t split = 0; split <= sizeof TWO_BY_THREE; split++) {
    uint8_t packed[ROOM];
    size_t size = gzip(TWO_BY_THREE, split, packed);
    size += gzip(TWO_BY_THREE + split, sizeof TWO_BY_THREE - split, packed + size);
    assert_two_by_three(packed, size);
  }
}

TEST(a_file_cut_anywhere_is_refused) {
  uint8_t packed[ROOM];
  for (size_t size = 0; size < sizeof TWO_BY_THREE; size++)
    assert_refused(TWO_BY_THREE, size, "short");
  for (size_t size = gzip(TWO_BY_THREE, sizeof TWO_BY_THREE, packed); size-- > 0;)
    assert_refused(packed, size, "short");
}

TEST(each_flaw_of_a_header_is_named) {
  static const struct {
    size_t place;
    uint8_t byte;
    const char *reason;
  } FLAWS[] = {
      {0, '<', "not an IDX file"},
      {2, 0x0d, "type 0x0d"},
      {3, 0, "0 dimensions"},
      {3, 5, "5 dimensions"},
      {7, 0, "dimension 0 has size 0"},
      {4, 0xff, "more than the limit"},
      {8, 0x3f, "more than the limit"},
      {7, 1, "more than the 3 values"},
      {7, 3, "after 6 of its 9 values"},
  };
  for (size_t index = 0; index < COUNT_OF(FLAWS); index++) {
    uint8_t bytes[sizeof TWO_BY_THREE];
    memcpy(bytes, TWO_BY_THREE, sizeof bytes);
    bytes[FLAWS[index].place] = FLAWS[index].byte;
    assert_refused(bytes, sizeof bytes, FLAWS[index].reason);
  }
}

TEST(a_wrong_gzip_checksum_is_refused) {
  enum { TRAILER = 8 };
  uint8_t packed[ROOM];
  size_t size = gzip(TWO_BY_THREE, sizeof TWO_BY_THREE, packed);
  packed[size - TRAILER] ^= 1;
  assert_refused(packed, size, "gzip stream is damaged");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(plain_and_gzipped_files_read_the_same),
      cmocka_unit_test(a_gzip_file_may_have_several_members),
      cmocka_unit_test(a_file_cut_anywhere_is_refused),
      cmocka_unit_test(each_flaw_of_a_header_is_named),
      cmocka_unit_test(a_wrong_gzip_checksum_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

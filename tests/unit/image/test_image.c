#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "image/fit.h"
#include "image/parameters.h"
#include "image/payload.h"
#include "tests/unit/image/samples.h"
#include "tests/unit/unit.h"

static const struct {
  const char *name;
  ImageKind kind;
  const char *first_targets;
} SAMPLES[] = {
    {"plain.ptx", IMAGE_PTX, "compute_75:"},
    {"plain.cubin", IMAGE_CUBIN, "sm_80"},
    {"lines.cubin", IMAGE_CUBIN, "sm_90a"},
    {"zstd.fatbin", IMAGE_FATBIN, "sm_80 sm_90a sm_100f compute_90:"},
    {"lz4.fatbin", IMAGE_FATBIN, "sm_86 compute_86:"},
};
enum { SAMPLE_COUNT = sizeof SAMPLES / sizeof *SAMPLES };

static ImageDescription description_of(Image image) {
  ImageContents contents;
  assert_true(image_contents(&image, &contents));
  return image_describe(&contents);
}

static ImageEntry first_entry(const Image *image, ImageKind kind) {
  ImageCursor cursor = {0};
  ImageEntry entry;
  do
    assert_true(image_next_entry(image, &cursor, &entry));
  while (entry.target.kind != kind);
  return entry;
}

TEST(a_bare_pointer_gives_kind_size_targets_and_compiler) {
  for (size_t index = 0; index < SAMPLE_COUNT; index++) {
    Sample sample = sample_load(SAMPLES[index].name);
    Image image = image_from_pointer(sample.bytes);
    assert_int_equal(image.kind, SAMPLES[index].kind);
    assert_int_equal(image.size, sample.size);
    const char *expected = SAMPLES[index].first_targets;
    ImageDescription description = description_of(image);
    assert_memory_equal(description.text, expected, strlen(expected));
    ImageCompiler compiler = image_compiler(&image);
    assert_in_range(strtol(compiler.text, NULL, 10), 12, 99);
    free(sample.bytes);
  }
}

TEST(a_wrapper_leads_to_its_fatbin_and_to_nothing_else) {
  Sample sample = sample_load("lz4.fatbin");
  struct {
    uint32_t magic, version;
    const void *fatbin, *unused;
  } wrapper = {0x466243b1, 1, sample.bytes};
  assert_int_equal(image_from_bytes(&wrapper, sizeof wrapper).kind, IMAGE_WRAPPER);
  assert_ptr_equal(image_from_pointer(&wrapper).data, sample.bytes);
  wrapper.fatbin = &wrapper;
  assert_int_equal(image_from_pointer(&wrapper).kind, IMAGE_UNKNOWN);
  wrapper.fatbin = NULL;
  assert_int_equal(image_from_pointer(&wrapper).kind, IMAGE_UNKNOWN);
  free(sample.bytes);
}

TEST(hand_written_ptx_is_known_by_its_heading) {
  const char *text =
      "\xef\xbb\xbf/* .target sm_10 */\r\n .version 7.8\r\n.target debug, sm_90a\r\n";
  ImageDescription description = description_of(image_from_pointer(text));
  assert_string_equal(description.text, "compute_90a:7.8");
  const char *others[] = {NULL, "", "P", "hello", ".version 7.8", ".version 7.8\n.target sm_x"};
  for (size_t index = 0; index < sizeof others / sizeof *others; index++)
    assert_int_equal(image_from_pointer(others[index]).kind, IMAGE_UNKNOWN);
}

TEST(an_older_cubin_keeps_its_architecture_in_the_first_byte_of_its_flags) {
  Sample sample = sample_load("plain.cubin");
  Elf64_Ehdr *header = (Elf64_Ehdr *)sample.bytes;
  header->e_ident[EI_ABIVERSION] = 7;
  header->e_flags = 0x4b054b;
  ImageDescription description = description_of(sample.image);
  assert_string_equal(description.text, "sm_75");
  header->e_flags = 0x5a0d5a;
  description = description_of(sample.image);
  assert_string_equal(description.text, "sm_90a");
  header->e_machine = EM_X86_64;
  assert_int_equal(image_from_pointer(sample.bytes).kind, IMAGE_UNKNOWN);
  free(sample.bytes);
}

static void check_compressed(const char *name, ImageCompression compression) {
  Sample sample = sample_load(name);
  ImageEntry entry = first_entry(&sample.image, IMAGE_CUBIN);
  assert_int_equal(entry.compression, compression);
  ImagePayload cubin = image_payload(&entry);
  assert_int_equal(image_from_bytes(cubin.data, cubin.size).kind, IMAGE_CUBIN);

  entry = first_entry(&sample.image, IMAGE_PTX);
  ImagePayload text = image_ptx(&entry);
  assert_non_null(strstr(text.data, ".entry by_value("));
  assert_int_equal(text.size, strlen(text.data));

  entry.raw_size++;
  assert_null(image_payload(&entry).data);
  entry.raw_size = SIZE_MAX;
  assert_null(image_payload(&entry).data);
  free(text.data);
  free(cubin.data);
  free(sample.bytes);
}

TEST(both_compressions_unpack_and_a_false_size_is_refused) {
  check_compressed("zstd.fatbin", IMAGE_ZSTD);
  check_compressed("lz4.fatbin", IMAGE_LZ4);
}

TEST(only_a_cubin_with_line_information_carries_ptx) {
  Sample lines = sample_load("lines.cubin");
  ImageEntry entry = first_entry(&lines.image, IMAGE_CUBIN);
  ImagePayload text = image_ptx(&entry);
  assert_non_null(strstr(text.data, "\n.target sm_90a\n"));
  assert_int_equal(image_from_pointer(text.data).size, text.size);
  Sample plain = sample_load("plain.cubin");
  entry = first_entry(&plain.image, IMAGE_CUBIN);
  assert_null(image_ptx(&entry).data);
  free(text.data);
  free(lines.bytes);
  free(plain.bytes);
}

TEST(a_damaged_entry_ends_the_walk_and_says_so) {
  Sample sample = sample_load("zstd.fatbin");
  ImageEntry first = first_entry(&sample.image, IMAGE_CUBIN);
  size_t second = (first.data + first.size - sample.bytes + 7) / 8 * 8;
  memset(sample.bytes + second, 0xff, 16);
  ImageContents contents;
  assert_false(image_contents(&sample.image, &contents));
  assert_int_equal(contents.count, 1);
  free(sample.bytes);
}

// The copy has its exact size, so that the sanitizers see any read past it.
static ImageKind read_everything(const Sample *sample, size_t size, unsigned *seed) {
  uint8_t *copy = malloc(size);
  memcpy(copy, sample->bytes, size);
  for (int change = 0; seed && change < 8; change++)
    copy[rand_r(seed) % (change ? size : 128)] = rand_r(seed);
  Image image = image_from_bytes(copy, size);
  assert_true(image.size <= size);
  ImageContents contents;
  image_contents(&image, &contents);
  image_compiler(&image);
  ImageParameter parameters[4];
  int count = image_parameters(&image, "by_value", 0, parameters, 4);
  for (int index = 0; index < count && index < 4; index++)
    assert_in_range(parameters[index].offset + parameters[index].size, 1,
                    IMAGE_MAX_PARAMETER_BYTES);
  free(copy);
  return image.kind;
}

TEST(cut_and_altered_images_are_read_within_their_bounds) {
  unsigned seed = 1;
  for (size_t index = 0; index < SAMPLE_COUNT; index++) {
    Sample sample = sample_load(SAMPLES[index].name);
    for (size_t size = 1; size < sample.size; size += 37) {
      ImageKind kind = read_everything(&sample, size, NULL);
      assert_true(kind == IMAGE_UNKNOWN || kind == IMAGE_PTX);
    }
    for (int round = 0; round < 300; round++)
      read_everything(&sample, sample.size, &seed);
    free(sample.bytes);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_bare_pointer_gives_kind_size_targets_and_compiler),
      cmocka_unit_test(a_wrapper_leads_to_its_fatbin_and_to_nothing_else),
      cmocka_unit_test(hand_written_ptx_is_known_by_its_heading),
      cmocka_unit_test(an_older_cubin_keeps_its_architecture_in_the_first_byte_of_its_flags),
      cmocka_unit_test(both_compressions_unpack_and_a_false_size_is_refused),
      cmocka_unit_test(only_a_cubin_with_line_information_carries_ptx),
      cmocka_unit_test(a_damaged_entry_ends_the_walk_and_says_so),
      cmocka_unit_test(cut_and_altered_images_are_read_within_their_bounds),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

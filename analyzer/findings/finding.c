#include "analyzer/findings/finding.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

json_t *finding_string(const char *text) {
  json_t *string = json_string(text);
  if (string)
    return string;
  char *printable = text_printable(text);
  string = json_string(printable);
  free(printable);
  return string;
}

json_t *finding_format(const char *format, ...) {
  Text text = {0};
  va_list arguments;
  va_start(arguments, format);
  text_append_list(&text, format, arguments);
  va_end(arguments);
  json_t *string = finding_string(text.data);
  free(text.data);
  return string;
}

static bool starts_with(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

static bool is_installed(const char *path) {
  static const char *const starts[] = {"/lib/",           "/lib64/",       "/usr/lib/",
                                       "/usr/lib64/",     "/usr/include/", "/usr/local/cuda",
                                       "/usr/bin/python", "<frozen "};
  static const char *const parts[] = {"/site-packages/", "/dist-packages/", "/lib/python3",
                                      "/libpython3", "/bin/python"};
  for (size_t i = 0; i < COUNT_OF(starts); i++)
    if (starts_with(path, starts[i]))
      return true;
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    if (strstr(path, parts[i]))
      return true;
  return false;
}

static bool frame_is_library(const Frame *frame) {
  return is_installed(frame->file) || is_installed(frame->module) ||
         (!frame->python && !*frame->file && strcmp(frame->function, "_start") == 0);
}

// tinygrad and dataclasses, among others, compile text at run time. Such code is its caller's.
bool finding_is_library_at(Stack stack, size_t index) {
  for (size_t i = index; i < stack.count; i++) {
    const Frame *frame = stack.frames[i];
    if (frame->python ? strcmp(frame->file, "<string>") != 0 : i == index)
      return frame_is_library(frame);
  }
  return false;
}

static void set_if_known(json_t *object, const char *key, const char *text) {
  if (*text)
    json_object_set_new(object, key, finding_string(text));
}

static json_t *frame_json(Stack stack, size_t index) {
  const Frame *frame = stack.frames[index];
  json_t *object = json_object();
  set_if_known(object, "function", frame->function);
  set_if_known(object, "file", frame->file);
  if (frame->line)
    json_object_set_new(object, "line", json_integer(frame->line));
  set_if_known(object, "source", frame->source);
  set_if_known(object, "module", frame->module);
  if (frame->python)
    json_object_set_new(object, "language", json_string("python"));
  else if (!frame->line)
    json_object_set_new(object, "offset", json_integer((json_int_t)frame->offset));
  if (finding_is_library_at(stack, index))
    json_object_set_new(object, "library", json_true());
  return object;
}

json_t *finding_stack(Store *store, uint32_t stack) {
  json_t *frames = json_array();
  Stack found = catalog_stack(store, stack);
  for (size_t i = 0; i < found.count; i++)
    json_array_append_new(frames, frame_json(found, i));
  return frames;
}

const char *finding_text(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

int64_t finding_number(const json_t *object, const char *key) {
  return json_integer_value(json_object_get(object, key));
}

bool finding_is_error(const json_t *finding) {
  return strcmp(finding_text(finding, "severity"), "error") == 0;
}

#include "engine/console.h"

#include "base/text.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define ERASE_LINE "\r\033[K"

static bool status_is_shown;

void console_status(const char *status) {
  printf(ERASE_LINE "%s", status);
  fflush(stdout);
  status_is_shown = true;
}

void console_erase_status(void) {
  if (status_is_shown)
    console_status("");
  status_is_shown = false;
}

static void say(const char *format, va_list arguments) {
  Text message = {0};
  text_append_list(&message, format, arguments);
  char *raw = text_take(&message);
  char *printable = text_printable(raw);
  console_erase_status();
  fprintf(stderr, "train: %s\n", printable);
  free(printable);
  free(raw);
}

void console_note(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  say(format, arguments);
  va_end(arguments);
}

void console_fail(int status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  say(format, arguments);
  va_end(arguments);
  exit(status);
}

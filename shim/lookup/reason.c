#include "shim/lookup/reason.h"

#include "shim/lookup/driver.h"

#include <string.h>

THREAD_LOCAL Reason *reason_listener;

static void append(Reason *reason, const char *text, size_t length) {
  for (size_t i = 0; i < length && reason->length < REASON_SIZE - 1; i++)
    reason->text[reason->length++] = text[i] == '\n' ? ' ' : text[i];
  reason->text[reason->length] = '\0';
}

static bool only_repeats_result(const char *message, size_t length) {
  static const char opening[] = "Returning ";
  return length >= strlen(opening) && memcmp(message, opening, strlen(opening)) == 0;
}

static bool mentions_init(const char *message, size_t length) {
  return memmem(message, length, "cuInit", strlen("cuInit"));
}

static void hear(__attribute__((unused)) void *data, __attribute__((unused)) int level,
                 char *message, size_t length) {
  Reason *reason = reason_listener;
  if (!reason || !message)
    return;
  length = strnlen(message, length);
  // On a machine with no GPU, that line is all that the driver has to say of cuInit.
  if (only_repeats_result(message, length) && (reason->length || !mentions_init(message, length)))
    return;
  while (length && message[length - 1] == '\n')
    length--;
  if (reason->length && length)
    append(reason, "; ", 2);
  append(reason, message, length);
}

void reason_subscribe(void) {
  static atomic_bool subscribed;
  static void *subscription;
  if (driver_found && !atomic_exchange(&subscribed, true))
    (void)DRIVER(watch_log, hear, NULL, &subscription);
}

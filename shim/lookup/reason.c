#include "shim/lookup/reason.h"

#include "shim/lookup/driver.h"

#include <string.h>

THREAD_LOCAL Reason *reason_listener;

static void append(Reason *reason, const char *text, size_t length) {
  for (size_t i = 0; i < length && reason->length < REASON_SIZE - 1; i++)
    reason->text[reason->length++] = text[i] == '\n' ? ' ' : text[i];
  reason->text[reason->length] = '\0';
}

static void hear(__attribute__((unused)) void *data, __attribute__((unused)) int level,
                 char *message, size_t length) {
  static const char only_the_code[] = "Returning ";
  Reason *reason = reason_listener;
  if (!reason || !message || strncmp(message, only_the_code, strlen(only_the_code)) == 0)
    return;
  length = strnlen(message, length);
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

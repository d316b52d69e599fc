#include "sim/ptx/failure.h"

#include <stdarg.h>
#include <stdio.h>

bool ptx_attempt(Failure *failure, void (*work)(void *context), void *context) {
  if (setjmp(failure->landing))
    return false;
  work(context);
  return true;
}

void ptx_fail(Failure *failure, PtxStatus status, unsigned line, const char *format, ...) {
  PtxError *error = &failure->error;
  error->status = status;
  error->line = line;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  // Messages quote the program's text, and end up on terminals.
  for (char *letter = error->message; *letter; letter++)
    if (*letter < ' ' || *letter > '~')
      *letter = '?';
  longjmp(failure->landing, 1);
}

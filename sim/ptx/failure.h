// Abandons a parse, a decode or a step from any depth, with the reason.
#pragma once

#include "sim/ptx/ptx.h"

#include <setjmp.h>

typedef struct {
  jmp_buf landing;
  PtxError error;
} Failure;

// Calls `work`. Returns false if that ended in ptx_fail, which leaves the reason in `failure`.
bool ptx_attempt(Failure *failure, void (*work)(void *context), void *context);

_Noreturn void ptx_fail(Failure *failure, PtxStatus status, unsigned line, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

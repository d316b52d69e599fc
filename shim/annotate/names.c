// The functions behind devtrace.h.
#include "shim/annotate/annotations.h"
#include "shim/support/export.h"
#include "shim/support/thread.h"

#include <devtrace.h>

enum { RANK_LIMIT = 32 };

EXPORTED DevtraceNameFunction devtrace_name_v1;
EXPORTED DevtraceForgetFunction devtrace_forget_v1;

static void annotate_buffer(Draft *note, const void *address) {
  if (!address || !thread_enter())
    return;
  int saved_errno = errno;
  annotation_add(note, (uintptr_t)address);
  errno = saved_errno;
  thread_leave();
}

void devtrace_name_v1(const void *address, size_t bytes, const char *name, DevtraceDtype dtype,
                      int rank, const int64_t *shape) {
  Draft note;
  draft_start(&note, OP_NAME);
  draft_set_text(&note, name);
  draft_add_value(&note, bytes);
  draft_add_value(&note, dtype);
  for (int i = 0; shape && i < rank && i < RANK_LIMIT; i++)
    draft_add_value(&note, shape[i]);
  annotate_buffer(&note, address);
}

void devtrace_forget_v1(const void *address) {
  Draft note;
  draft_start(&note, OP_FORGET);
  annotate_buffer(&note, address);
}

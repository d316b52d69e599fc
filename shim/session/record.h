// Appends events to the calling thread's ring. Call session_join first. These keep errno. They are
// not reentrant: the caller keeps nested calls out, and a fatal signal's handler starts with
// record_abandon.
#pragma once

#include "trace/event.h"
#include "trace/journal/system.h"

#include <string.h>

enum { DRAFT_POINTERS = 192, DRAFT_VALUES = 160, DRAFT_TEXT_LIMIT = 1 << 20 };

// An event in the making, usually on the stack. A `call.tid` of 0 means the calling thread.
typedef struct {
  Call call;
  uint32_t python_stack;
  uint64_t time_ns;
  const char *text;
  Pointer pointers[DRAFT_POINTERS];
  uint64_t values[DRAFT_VALUES];
} Draft;

static inline uint64_t record_clock(void) {
  return journal_clock();
}

// Takes the time, which must come before any pointer is stamped.
static inline void draft_start(Draft *draft, Operation operation) {
  draft->call = (Call){.operation = operation, .device = DEVICE_NONE};
  draft->python_stack = 0;
  draft->text = NULL;
  draft->time_ns = record_clock();
}

// These two are false, and add nothing, when the draft is full.
static inline bool draft_add_value(Draft *draft, uint64_t value) {
  if (draft->call.value_count == DRAFT_VALUES)
    return false;
  draft->values[draft->call.value_count++] = value;
  return true;
}

static inline bool draft_add_pointer(Draft *draft, Pointer pointer) {
  if (draft->call.pointer_count == DRAFT_POINTERS)
    return false;
  draft->pointers[draft->call.pointer_count++] = pointer;
  return true;
}

// The text is not copied until the draft is recorded.
static inline void draft_set_text(Draft *draft, const char *text) {
  draft->text = text;
  draft->call.text_size = text ? strnlen(text, DRAFT_TEXT_LIMIT) : 0;
}

// Publishes a call's entry, so that it is on record if the driver never returns.
void record_enter(const Draft *draft);
// Completes the event with the draft as it is now, `call.result` included. It may stand alone.
void record_return(const Draft *draft);
// The same, more cheaply, for a draft that has changed since record_enter only in its flags and in
// this one of its values.
void record_return_as_entered(const Draft *draft, size_t changed_value);
// Appends a note. Between record_enter and record_return it comes before that call.
void record_note(Draft *draft);
// Closes the thread's entered call, if it has one, as a call that never returned.
void record_abandon(void);

// Stream capture: whether work is becoming a graph, and how the shim asks questions meanwhile.
#pragma once

#include "shim/handles/contexts.h"

// While this is 0 no stream needs asking.
extern atomic_int capture_begun;

// Says whether the stream is the origin of a capture. Set it before the capture begins.
void capture_count(Stream *stream, bool begun);

// `node`, unless NULL, gets the last node that the stream captured, or 0.
bool capture_ask(const Stream *stream, uint64_t *node);

static inline bool capture_holds(const Stream *stream, uint64_t *node) {
  return atomic_load_explicit(&capture_begun, memory_order_relaxed) && capture_ask(stream, node);
}

// Between these two, the thread's calls cannot spoil a capture, whichever thread began it.
int capture_relax(void);
void capture_restore(int mode);

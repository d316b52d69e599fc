// The evidence for which launch caused a fault that the driver reports later, by the method that
// --locate chose. With `window` this adds nothing.
#pragma once

#include "shim/handles/contexts.h"
#include "shim/session/record.h"

// One launch's watch. A zeroed one watches nothing.
typedef struct {
  Stream *stream;
  Marker *marker;
} Vigil;

void locate_context_made(Context *context);
void locate_forget_parent(void);

// Before a launch that is not being captured. With markers this takes the stream's lock, and then
// the draft's time again. `waits` says that the work may wait for other GPUs.
Vigil locate_begin(Draft *draft, Stream *stream, bool waits);
// After a launch that succeeded: its value of LAUNCH_WATCH.
uint64_t locate_watch(const Vigil *vigil);
// After the launch is recorded, or as soon as it has failed.
void locate_end(Vigil *vigil);

// Before the event of a sticky error is recorded. Journals the markers and CUPTI's records, or
// waits for the thread that does. True for the context's first, after whose event the caller
// settles the session.
bool locate_fault(Context *context);

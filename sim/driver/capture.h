// Stream capture, and its rules. A check that fails also ruins the capture that it protects, as a
// real driver's does.
#pragma once

#include "sim/driver/event.h"
#include "sim/driver/graph.h"

// Whether a stream may take work: its capture is sound, and if it is the legacy stream, no
// blocking stream is capturing.
CUresult capture_check_stream(Stream *stream);
// For what cannot be captured: a call on a stream, an event or a whole context.
CUresult capture_forbid_on(Stream *stream);
CUresult capture_forbid_event(const Event *event);
CUresult capture_forbid_in(const Context *context);
// For a call that allocates or waits, going by the modes of this thread and of each capture.
CUresult capture_forbid_unsafe_call(void);

void capture_add(Stream *stream, Work *work);
void capture_record(Stream *stream, Event *event);
// A wait where the stream is capturing, or the event was captured, or both.
CUresult capture_wait(Stream *stream, const Event *event);

// Whether a capture is adding to the graph.
bool capture_is_building(const Graph *graph);
// A stream or a context is about to be destroyed.
void capture_forget_stream(Stream *stream);
void capture_abandon(const Context *context);

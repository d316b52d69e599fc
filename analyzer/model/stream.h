// A process's streams and CUDA events: what comes before what, what is known to be done, and the
// launches that are not.
#pragma once

#include "analyzer/model/clock.h"
#include "analyzer/model/sighting.h"
#include "analyzer/model/site.h"
#include "base/memory.h"

typedef struct Work Work;

struct Stream {
  size_t references;
  uint64_t number, key, context;
  int device;
  Mark made;
  bool flags_known; // false when its creation was not seen
  bool is_legacy, is_busy, is_gone;
  bool others_pending; // of a legacy stream: a blocking stream has work that it does not follow yet
  Stream *legacy;      // of a blocking stream: its context's legacy stream
  uint64_t legacy_seen; // and how much of that it follows

  // Serial numbers count the work queued, from 1. `awaited` is what the program itself has waited
  // for. `finished` is what is known to have succeeded, by a wait or by what the tracer saw.
  uint64_t serial, awaited, finished;
  uint64_t signalled; // its latest work whose end the program may learn of in a way not modelled
  Clock *after;       // what its next work follows on other streams

  // The window: launches not known to be done, oldest first. The oldest go when it grows too long.
  Work *oldest, *newest;
  size_t launch_count;
  uint64_t overflowed; // the latest launch that went for that reason
  bool has_marker;
  uint64_t unfinished_marks; // what its marker said at the fault
  Sightings sightings;
};

// Where a call of one thread falls among another's launches on the same stream. Those that began
// after it are behind it. Those that were under way may be on either side.
typedef struct {
  Tick tick;     // all that may be before it, which the program is given the credit of waiting for
  Clock *after;  // what that follows, or a little more
  uint64_t sure; // all that is before it for certain, which its success proves to have succeeded
  bool whole;    // nothing is in doubt, so its success proves `after` as well
} StreamPoint;

// A CUDA event. Its latest record stands at `point`, if that has a stream.
typedef struct {
  uint64_t context;
  int device;
  Mark made;
  bool unseen; // something that the trace does not order records it
  StreamPoint point;
  uint32_t tid;
  int64_t recorded_ns;
} CudaEvent;

// Zeroed, it is empty.
typedef struct {
  Table by_key, events;
  ARRAY(Stream *) busy; // holds every stream with work that was not awaited, and some idle ones
  uint64_t made_count;
  uint64_t completions; // changes whenever more is known to be finished
  size_t window_bytes;
  bool order_unseen; // the program orders work by means that the trace does not show
  // A kernel that no traced call launched, and that CUPTI did not see end.
  uint32_t untraced_running;
} Streams;

static inline Stream *stream_hold(Stream *stream) {
  stream->references++;
  return stream;
}

void stream_release(Stream *stream);

// The event's stream, or NULL when it is not known.
Stream *streams_find(const Streams *streams, const Event *event);
// Gives the event its place on its stream.
Tick streams_enqueue(Streams *streams, const Event *event);
// Puts a launch that has its place into the window, which holds it.
void streams_watch(Streams *streams, Work *launch);
// The tracer saw that the work up to `tick`, and so all that `after` covers, is done.
void streams_finish(Streams *streams, Tick tick, const Clock *after);
// Takes in a successful event that makes, ends, orders, waits for or marks streams and events.
void streams_apply(Streams *streams, const Event *event);
void streams_clear(Streams *streams);

// Whether work that is queued on `stream` now starts only after `earlier` is done.
bool stream_follows(const Stream *stream, Tick earlier);

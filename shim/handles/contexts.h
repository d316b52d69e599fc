// Contexts and their streams, whether the shim saw them made or had to ask the driver. Records are
// recycled and never freed, so a program that races a destruction cannot crash the shim.
#pragma once

#include "trace/event.h"

#include <stdatomic.h>

typedef struct Context Context;
typedef struct Marker Marker;
typedef struct MarkerPage MarkerPage;

typedef struct Stream {
  uint64_t handle; // or STREAM_LEGACY or STREAM_PER_THREAD
  uint32_t tid;    // of a per-thread stream
  Context *context;
  Marker *_Atomic marker;
  atomic_bool unwatched;     // --locate leaves it alone from now on
  atomic_bool began_capture; // and has not ended it
  struct Stream *next_spare;
} Stream;

struct Context {
  uint64_t handle;
  int device;
  uint16_t number; // from 1; short enough for each allocation to hold
  uint64_t peers;
  atomic_bool faulted, markers_tried;
  MarkerPage *_Atomic markers;
  Stream legacy;
  Context *next_spare;
};

// These three are NULL when the driver knows of no such context.
Context *context_current(void);
Context *context_find(uint64_t handle);
Context *context_made(uint64_t handle, int device);
// Forgets its streams too.
void context_ended(Context *context);
void context_set_peer(Context *context, int device, bool enabled);

// `handle` is never null here: it is one of the two default streams, of `current`, or a real one.
// NULL when the driver knows of no such stream.
Stream *stream_find(uint64_t handle, Context *current);
// `context` may be NULL, and the driver is then asked.
Stream *stream_made(uint64_t handle, Context *context);
void stream_ended(Stream *stream);
// Forgets a thread's own default streams, after showing each to `end`, which must take no lock.
void streams_end_with_thread(uint32_t tid, void (*end)(Stream *stream));

// Writes Perfetto's own trace format: tracks, and the slices, marks and counters on them.
#pragma once

#include "base/map.h"
#include "base/text.h"

#include <stdbool.h>
#include <stdio.h>

// Set up by tracks_open. A track is known by the number that made it.
typedef struct {
  FILE *out;
  uint64_t track_count;
  Map names, keys, texts; // what has been interned
  Text file, packet, body, arguments, interned, inner;
} Tracks;

// Perfetto's numbers for a TrackEvent's type.
typedef enum { TRACK_BEGIN = 1, TRACK_END, TRACK_INSTANT, TRACK_COUNTER } TrackStep;

void tracks_open(Tracks *tracks, FILE *out);
void tracks_close(Tracks *tracks);
bool tracks_made_file(const char *path);

uint64_t tracks_add_process(Tracks *tracks, uint32_t pid, const char *name);
uint64_t tracks_add_lane(Tracks *tracks, uint64_t process, const char *name);
uint64_t tracks_add_byte_counter(Tracks *tracks, uint64_t process, const char *name);

// These three belong to the next step. Marks that share a flow are joined by arrows.
void tracks_number(Tracks *tracks, const char *key, uint64_t number);
void tracks_text(Tracks *tracks, const char *key, const char *text);
void tracks_flow(Tracks *tracks, uint64_t flow);

// An end has no name, and closes the track's latest open slice.
void tracks_step(Tracks *tracks, uint64_t track, TrackStep step, int64_t time_ns, const char *name);
void tracks_count(Tracks *tracks, uint64_t track, int64_t time_ns, uint64_t value);

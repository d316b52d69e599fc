// Vector clocks: for each of some streams, how much of its work comes before a point. A clock never
// changes, so it is shared, and NULL is the empty one. Work that the program has waited for comes
// before everything and is left out, which keeps clocks short.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Stream Stream;

// A stream's work up to and including the piece with this serial number.
typedef struct {
  Stream *stream;
  uint64_t serial;
} Tick;

typedef struct {
  size_t references, count;
  Tick ticks[]; // by their streams' numbers; each holds its stream
} Clock;

static inline Clock *clock_hold(Clock *clock) {
  if (clock)
    clock->references++;
  return clock;
}

void clock_release(Clock *clock);
// Replaces `*clock` by one that also covers `tick` and all that `before` covers.
void clock_advance(Clock **clock, Tick tick, const Clock *before);
bool clock_covers(const Clock *clock, Tick tick);

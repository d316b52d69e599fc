#include "analyzer/model/clock.h"

#include "analyzer/model/stream.h"
#include "base/memory.h"

#include <stdlib.h>

void clock_release(Clock *clock) {
  if (!clock || --clock->references)
    return;
  for (size_t i = 0; i < clock->count; i++)
    stream_release(clock->ticks[i].stream);
  free(clock);
}

// Ticks must come in the order of their streams' numbers.
static void append(Clock *clock, Tick tick) {
  if (tick.serial <= tick.stream->awaited)
    return;
  Tick *last = clock->count ? &clock->ticks[clock->count - 1] : NULL;
  if (last && last->stream == tick.stream) {
    if (tick.serial > last->serial)
      last->serial = tick.serial;
    return;
  }
  stream_hold(tick.stream);
  clock->ticks[clock->count++] = tick;
}

typedef struct {
  const Tick *next;
  size_t left;
} Cursor;

static Cursor cursor_of(const Clock *clock) {
  return clock ? (Cursor){clock->ticks, clock->count} : (Cursor){0};
}

void clock_advance(Clock **clock, Tick tick, const Clock *before) {
  Cursor cursors[] = {cursor_of(*clock), cursor_of(before), {&tick, 1}};
  size_t total = cursors[0].left + cursors[1].left + cursors[2].left;
  Clock *merged = memory_resize(NULL, sizeof *merged + total * sizeof(Tick));
  *merged = (Clock){.references = 1};
  for (;;) {
    Cursor *lowest = NULL;
    for (Cursor *cursor = cursors; cursor < cursors + COUNT_OF(cursors); cursor++)
      if (cursor->left && (!lowest || cursor->next->stream->number < lowest->next->stream->number))
        lowest = cursor;
    if (!lowest)
      break;
    append(merged, *lowest->next++);
    lowest->left--;
  }
  clock_release(*clock);
  *clock = merged;
}

bool clock_covers(const Clock *clock, Tick tick) {
  for (size_t i = 0; clock && i < clock->count; i++)
    if (clock->ticks[i].stream == tick.stream)
      return clock->ticks[i].serial >= tick.serial;
  return false;
}

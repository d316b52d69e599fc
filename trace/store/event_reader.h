// Reads a trace's events in order, whole again from their shapes.
#pragma once

#include "trace/event.h"
#include "trace/store/store.h"

typedef struct EventReader EventReader;

// Starts at the first event whose id is `first` or more. Free the reader before closing the store.
EventReader *event_reader_new(Store *store, uint64_t first);
// NULL at the end, and when the trace is damaged, which store_error then says.
const Event *event_reader_next(EventReader *reader);
void event_reader_free(EventReader *reader);
// 0 for a trace with no events.
uint64_t event_reader_last_id(Store *store);

// Has every reader tell `observer` the id that it has reached, now and then, and 0 when it is
// freed.
void event_reader_observe(void (*observer)(Store *store, uint64_t event));

// One trace on its way into an export, where its numbers follow those of the traces before it.
#pragma once

#include "analyzer/export/redaction.h"
#include "trace/store/event_writer.h"

// How far a trace's own numbers move.
typedef struct {
  uint64_t event;
  uint32_t process, part;
  int64_t time_ns;
} Shift;

typedef struct {
  Store *from, *to;
  const Redaction *redaction; // or NULL
  Shift shift;
} Part;

// Copies the events and the allocations, with the stacks and kernels that they refer to. Of a trace
// with more than `latest` events it keeps that many, and what surrounds and explains `findings`.
// Returns how many it left out, and puts in `*whole_from` the id from which it left out none.
uint64_t part_copy_events(const Part *part, EventWriter *writer, const json_t *findings,
                          uint64_t latest, uint64_t *whole_from);
// Copies the processes, which are as processes_describe gives them, with all that is known of them.
// It comes after the events, whose totals it replaces.
void part_copy_processes(const Part *part, const json_t *processes);
// Gives a finding or a summary the export's numbers, and redacts it.
void part_adapt(const Part *part, json_t *document);

// The export's ids for the trace's own. Each adds the thing to the export.
uint32_t part_copy_api(const Part *part, uint32_t api);
uint32_t part_copy_stack(const Part *part, uint32_t id);
uint32_t part_copy_kernel(const Part *part, uint32_t id);

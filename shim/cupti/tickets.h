// What joins CUPTI's records to the trace: the call behind each correlation id, and the place of
// each graph node in its executable graph. The oldest of both are forgotten. For any thread.
#pragma once

#include "trace/event.h"

typedef struct {
  Call call;
  uint64_t time_ns;
} Ticket;

typedef enum {
  TICKET_FOUND,
  TICKET_OPEN,      // its call has not been recorded yet
  TICKET_FORGOTTEN, // it may have had one
  TICKET_NEVER,
} TicketState;

// False without memory.
bool tickets_prepare(void);
void ticket_issue(uint32_t correlation);
// The call is on record, as `ticket` says.
void ticket_close(uint32_t correlation, const Ticket *ticket);
// For a record with this id, which then counts as answered.
TicketState ticket_redeem(uint32_t correlation, Ticket *ticket);
// How many successful launches have had no record.
uint64_t tickets_unanswered(void);

// Places count from 1, and 0 is unknown.
void node_place_set(uint64_t id, size_t place);
size_t node_place(uint64_t id);

// --cupti: adds CUPTI's records of when each kernel and copy ran. Without the option, or when CUPTI
// cannot be had, all of this does nothing.
#pragma once

#include "shim/session/record.h"
#include "shim/support/table.h"

enum { ERRAND_CORRELATIONS = 4 };

// What CUPTI has said during one traced call.
typedef struct {
  Draft *draft; // NULL when CUPTI is not running
  size_t count;
  uint32_t correlations[ERRAND_CORRELATIONS];
  Table clones; // while a graph is instantiated: the id of each node's copy, by the node's own
} Errand;

extern atomic_bool cupti_running;

// Once the driver has started. Only the first call does anything.
void cupti_start(void);

void cupti_begin_errand(Errand *errand, Draft *draft);
void cupti_end_errand(Errand *errand);

// Before the driver is called.
static inline void cupti_enter(Errand *errand, Draft *draft) {
  errand->draft = NULL;
  if (atomic_load_explicit(&cupti_running, memory_order_acquire))
    cupti_begin_errand(errand, draft);
}

// After the call is recorded.
static inline void cupti_leave(Errand *errand) {
  if (errand->draft)
    cupti_end_errand(errand);
}

// Journals all that CUPTI has, finished or not, and waits a bounded time for that.
void cupti_journal(void);

// The findings that a trace holds, and making them again from its events.
// The caller owns the arrays that are returned.
#pragma once

#include "analyzer/checks/analysis.h"

json_t *stored_findings(Store *store);
void stored_replace_findings(Store *store, const json_t *findings);
// What analysis_memory last gave, or NULL when the store has failed. A trace that has only just
// begun has an empty one.
json_t *stored_memory(Store *store);

// Gives the analysis every event of the trace.
void stored_replay(Store *store, Analysis *analysis);
// The stored findings whose events were evicted, which no replay can make again.
json_t *stored_evicted_findings(Store *store);
// Those together with the findings of a replay, less what the replay only found a second time.
json_t *stored_merge(const json_t *evicted, const json_t *replayed);

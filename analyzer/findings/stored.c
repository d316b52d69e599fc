#include "analyzer/findings/stored.h"

#include "analyzer/findings/finding.h"
#include "trace/store/event_reader.h"

#include <stdlib.h>
#include <string.h>

static json_t *findings_before(Store *store, int64_t event) {
  json_t *findings = json_array();
  sqlite3_stmt *row = store_query(
      store, "SELECT document FROM finding_rows WHERE event < ? ORDER BY id", "i", event);
  while (store_step(store, row)) {
    json_t *finding = json_loads(store_text(row, 0), 0, NULL);
    if (json_is_object(finding))
      json_array_append(findings, finding);
    else
      store_fail(store, "the trace is damaged (a finding cannot be read)");
    json_decref(finding);
  }
  return findings;
}

json_t *stored_findings(Store *store) {
  return findings_before(store, INT64_MAX);
}

json_t *stored_evicted_findings(Store *store) {
  return findings_before(store, store_setting_number(store, SETTING_EVICTED_BEFORE));
}

void stored_replace_findings(Store *store, const json_t *findings) {
  store_run(store, "DELETE FROM finding_rows", "");
  size_t i;
  json_t *finding;
  json_array_foreach (findings, i, finding) {
    char *document = json_dumps(finding, JSON_COMPACT);
    store_run(store, "INSERT INTO finding_rows VALUES (?, ?, ?, ?, ?, ?)", "ittitt", (int64_t)i + 1,
              finding_text(finding, "kind"), finding_text(finding, "severity"),
              finding_number(finding, "event"), finding_text(finding, "summary"), document);
    free(document);
  }
}

json_t *stored_memory(Store *store) {
  sqlite3_stmt *row =
      store_query(store, "SELECT document FROM summaries WHERE name = 'memory'", "");
  if (!store_step(store, row))
    return store_error(store) ? NULL : json_pack("{sis[]si}", "format", 1, "devices", "dropped", 0);
  json_t *summary = json_loads(store_text(row, 0), 0, NULL);
  if (json_is_array(json_object_get(summary, "devices")))
    return summary;
  json_decref(summary);
  store_fail(store, "the trace is damaged: its summary of memory cannot be read");
  return NULL;
}

void stored_replay(Store *store, Analysis *analysis) {
  EventReader *reader = event_reader_new(store, 0);
  for (const Event *event; (event = event_reader_next(reader));)
    analysis_event(analysis, event);
  event_reader_free(reader);
}

static bool agree(const json_t *a, const json_t *b, const char *key) {
  const json_t *left = json_object_get(a, key), *right = json_object_get(b, key);
  return left == right || json_equal(left, right);
}

// After a fault has surfaced, the same process's later errors are its symptoms.
static bool repeats(const json_t *replayed, const json_t *evicted) {
  size_t i;
  json_t *old;
  json_array_foreach (evicted, i, old) {
    bool same_site = agree(old, replayed, "kind") && agree(old, replayed, "stack");
    bool symptom = json_object_get(old, "surfaced") && json_object_get(replayed, "surfaced");
    if (agree(old, replayed, "process") && (same_site || symptom))
      return true;
  }
  return false;
}

json_t *stored_merge(const json_t *evicted, const json_t *replayed) {
  json_t *merged = json_array(), *finding;
  size_t i;
  for (int errors = 1; errors >= 0; errors--) {
    json_array_foreach (evicted, i, finding)
      if (finding_is_error(finding) == errors)
        json_array_append(merged, finding);
    json_array_foreach (replayed, i, finding)
      if (finding_is_error(finding) == errors && !repeats(finding, evicted))
        json_array_append(merged, finding);
  }
  return merged;
}

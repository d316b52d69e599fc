#include "trace/store/evict.h"

#include "trace/store/private.h"

void evict_before(Store *store, Cut cut, const uint64_t *kept, size_t kept_count) {
  const int64_t lasting = 1LL << OP_INIT | 1LL << OP_PEER_ACCESS | 1LL << OP_EXIT;
  store_run(store, "CREATE TEMP TABLE IF NOT EXISTS kept(id INTEGER PRIMARY KEY)", "");
  for (size_t i = 0; i < kept_count; i++)
    store_run(store, "INSERT OR IGNORE INTO kept VALUES (?)", "i", kept[i]);
  // Of a call that a program repeats, such as cuInit, the first is enough.
  store_run(store,
            "INSERT OR IGNORE INTO kept SELECT min(id) FROM event_rows WHERE id < ?1 AND shape IN "
            "(SELECT min(id) FROM shapes WHERE id < ?2 AND (1 << operation) & ?3 "
            "GROUP BY process, operation, context, result, scalars) GROUP BY shape",
            "iii", cut.event, cut.shape, lasting);
  store_run(store,
            "DELETE FROM allocation_rows WHERE created NOT IN kept AND (freed < ?1 OR (created < "
            "?1 AND process IN (SELECT id FROM processes WHERE ending != 0) AND freed IS NULL))",
            "i", cut.event);
  store_run(store,
            "INSERT OR IGNORE INTO kept SELECT created FROM allocation_rows WHERE created < ?", "i",
            cut.event);
  // A kept allocation keeps its release, or it would seem to be live.
  store_run(store, "INSERT OR IGNORE INTO kept SELECT freed FROM allocation_rows WHERE freed < ?",
            "i", cut.event);
  // A kept call keeps its times on the GPU.
  store_run(store,
            "INSERT OR IGNORE INTO kept SELECT note FROM gpu_rows WHERE event > 0 AND event < ?1 "
            "AND note < ?1 AND event IN kept",
            "i", cut.event);
  store_run(store, "DELETE FROM gpu_rows WHERE event < ?1 AND note < ?1 AND note NOT IN kept", "i",
            cut.event);
  store_run(store, "DELETE FROM event_rows WHERE id < ? AND id NOT IN kept", "i", cut.event);
  int64_t evicted = store->error ? 0 : sqlite3_changes(store->database);
  store_run(store,
            "DELETE FROM shapes WHERE id < ?2 AND id NOT IN "
            "(SELECT shape FROM event_rows WHERE id < ?1)",
            "ii", cut.event, cut.shape);
  store_run(store,
            "DELETE FROM shape_pointers WHERE shape < ?1 AND shape NOT IN "
            "(SELECT id FROM shapes WHERE id < ?1)",
            "i", cut.shape);
  store_run(store, "DELETE FROM kept", "");
  store_set_number(store, SETTING_EVICTED, store_setting_number(store, SETTING_EVICTED) + evicted);
  store_set_number(store, SETTING_EVICTED_BEFORE, (int64_t)cut.event);
}

#include "analyzer/checks/docket.h"

#include "analyzer/findings/finding.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

// Warnings have a limit of their own, so that no flood of them keeps an error out.
enum { MAX_FINDINGS = 1000, MAX_WARNINGS = 500, MAX_KEYS = 64 };

struct Finding {
  json_t *json; // NULL once withdrawn
  uint64_t count;
  size_t order, key_count;
  char *softened; // the reason
  bool confirmed, announced;
};

struct Docket {
  ARRAY(Finding *) findings;
  ARRAY(Finding *) news;
  size_t news_taken;
  Map by_key;
  uint64_t revision, turned_away;
};

Docket *docket_new(void) {
  return memory_new(sizeof(Docket));
}

void docket_free(Docket *docket) {
  ARRAY_EACH (finding, docket->findings) {
    json_decref((*finding)->json);
    free((*finding)->softened);
    free(*finding);
  }
  free(docket->findings.items);
  free(docket->news.items);
  map_clear(&docket->by_key, NULL);
  free(docket);
}

static Finding *with_key(const Docket *docket, const char *key) {
  return key ? map_get(&docket->by_key, key, strlen(key)) : NULL;
}

static void add_keys(Docket *docket, Finding *finding, Keys keys) {
  const char *both[] = {keys.site, keys.object};
  for (size_t i = 0; i < COUNT_OF(both); i++)
    if (both[i] && finding->key_count < MAX_KEYS &&
        !map_put(&docket->by_key, both[i], strlen(both[i]), with_key(docket, both[i]) ?: finding))
      finding->key_count++;
}

Finding *docket_find(Docket *docket, Keys keys) {
  Finding *finding = with_key(docket, keys.site);
  if (!finding || !finding->json)
    finding = with_key(docket, keys.object);
  return finding && finding->json ? finding : NULL;
}

Finding *docket_repeat(Docket *docket, Keys keys) {
  Finding *finding = docket_find(docket, keys);
  if (finding) {
    add_keys(docket, finding, keys);
    finding->count++;
    docket->revision++;
  }
  return finding;
}

Finding *docket_raise(Docket *docket, Keys keys, json_t *draft) {
  docket->revision++;
  Finding *finding = docket_find(docket, keys) ?: with_key(docket, keys.site);
  if (!finding) {
    if (docket->findings.count >= (finding_is_error(draft) ? MAX_FINDINGS : MAX_WARNINGS)) {
      docket->turned_away++;
      json_decref(draft);
      return NULL;
    }
    finding = memory_new(sizeof *finding);
    finding->order = docket->findings.count;
    ARRAY_PUSH(docket->findings, finding);
  }
  if (!finding->json)
    finding->count = 1;
  json_decref(finding->json);
  finding->json = draft;
  add_keys(docket, finding, keys);
  return finding;
}

json_t *docket_edit(Docket *docket, Finding *finding) {
  docket->revision++;
  return finding ? finding->json : NULL;
}

void docket_soften(Docket *docket, Finding *finding, const char *reason) {
  if (!docket_is_open(finding))
    return;
  finding->softened = memory_copy_string(reason);
  docket->revision++;
}

void docket_confirm(Docket *docket, Finding *finding) {
  if (!finding || finding->confirmed)
    return;
  free(finding->softened);
  finding->softened = NULL;
  finding->confirmed = true;
  docket->revision++;
}

bool docket_is_open(const Finding *finding) {
  return finding && finding->json && !finding->softened && !finding->confirmed;
}

void docket_withdraw(Docket *docket, Finding *finding) {
  if (!finding || !finding->json)
    return;
  json_decref(finding->json);
  free(finding->softened);
  *finding = (Finding){
      .order = finding->order, .key_count = finding->key_count, .announced = finding->announced};
  docket->revision++;
}

void docket_announce(Docket *docket, Finding *finding) {
  if (!finding || !finding->json || finding->announced)
    return;
  finding->announced = true;
  ARRAY_PUSH(docket->news, finding);
}

uint64_t docket_revision(const Docket *docket) {
  return docket->revision;
}

static void add_detail(json_t *json, json_t *line) {
  if (!json_is_array(json_object_get(json, "details")))
    json_object_set_new(json, "details", json_array());
  json_array_append_new(json_object_get(json, "details"), line);
}

static json_t *as_it_stands(const Finding *finding) {
  json_t *json = json_deep_copy(finding->json);
  json_object_set_new(json, "count", json_integer((json_int_t)finding->count));
  if (finding->softened) {
    json_object_set_new(json, "severity", json_string("warning"));
    add_detail(json, finding_string(finding->softened));
  }
  return json;
}

static bool is_error(const Finding *finding) {
  return !finding->softened && finding_is_error(finding->json);
}

static int compare(const void *left, const void *right) {
  const Finding *first = *(Finding *const *)left, *second = *(Finding *const *)right;
  if (is_error(first) != is_error(second))
    return is_error(first) ? -1 : 1;
  int64_t early = finding_number(first->json, "event"),
          late = finding_number(second->json, "event");
  if (early != late)
    return early < late ? -1 : 1;
  return first->order < second->order ? -1 : first->order > second->order;
}

json_t *docket_list(const Docket *docket) {
  Finding **standing = memory_new(docket->findings.count * sizeof *standing);
  size_t count = 0;
  for (size_t i = 0; i < docket->findings.count; i++)
    if (docket->findings.items[i]->json)
      standing[count++] = docket->findings.items[i];
  qsort(standing, count, sizeof *standing, compare);
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++)
    json_array_append_new(list, as_it_stands(standing[i]));
  free(standing);
  if (docket->turned_away && count)
    add_detail(json_array_get(list, count - 1),
               finding_format("the list is full: %llu later occurrence%s had no place in it",
                              (unsigned long long)docket->turned_away,
                              text_plural(docket->turned_away)));
  return list;
}

json_t *docket_take_news(Docket *docket) {
  while (docket->news_taken < docket->news.count) {
    const Finding *finding = docket->news.items[docket->news_taken++];
    if (finding->json)
      return as_it_stands(finding);
  }
  return NULL;
}

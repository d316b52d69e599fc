#include "analyzer/compare/allowance.h"

#include "analyzer/findings/finding.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DIGITS = 15 };

// The budget on memory holds for each device, and one that a side does not list was not used.
static const struct {
  const char *name, *total;
  bool by_device;
} kinds[ALLOWANCE_KINDS] = {
    {"syncs", TOTAL_STEP_WAITS}, {"downloads", TOTAL_STEP_DOWNLOADS}, {"memory", TOTAL_PEAK, true}};

static bool parse_one(Allowances *allowances, char *word) {
  Allowance allowance = {true};
  char *extra = strchr(word, '+');
  if (extra) {
    *extra++ = '\0';
    size_t digits = strspn(extra, "0123456789");
    allowance = (Allowance){true, extra[digits] == '%', strtoull(extra, NULL, 10)};
    if (!digits || digits > MOST_DIGITS || extra[digits + allowance.in_percent])
      return false;
  }
  bool known = false;
  for (size_t i = 0; i < ALLOWANCE_KINDS; i++)
    if (!strcmp(word, kinds[i].name) || !strcmp(word, "all")) {
      allowances->kinds[i] = allowance;
      known = true;
    }
  return known;
}

char *allowances_parse(Allowances *allowances, const char *list) {
  char *copy = memory_copy_string(list), *rest, *word = strtok_r(copy, ", ", &rest);
  bool sound = word;
  for (; sound && word; word = strtok_r(NULL, ", ", &rest))
    sound = parse_one(allowances, word);
  free(copy);
  return sound ? NULL
               : text_format("--budget takes syncs, downloads, memory or all, each perhaps with +N "
                             "or +N%%, not '%s'",
                             list);
}

bool allowances_any(const Allowances *allowances) {
  bool any = false;
  for (size_t i = 0; i < ALLOWANCE_KINDS; i++)
    any |= allowances->kinds[i].set;
  return any;
}

static json_t *check(Allowance allowance, const Outline *sides, const char *total) {
  json_int_t before = finding_number(sides[BEFORE].totals, total);
  json_int_t after = finding_number(sides[AFTER].totals, total);
  __int128 limit = before + (allowance.in_percent ? (__int128)before * allowance.extra / 100
                                                  : (__int128)allowance.extra);
  return json_pack("{ss sI sI sI sb}", "name", total, "before", before, "after", after, "limit",
                   (json_int_t)(limit > INT64_MAX ? INT64_MAX : limit), "kept", after <= limit);
}

json_t *allowances_check(const Allowances *allowances, Outline sides[SIDES]) {
  json_t *checks = json_array();
  Keys totals = outline_sorted_keys(sides[AFTER].totals);
  for (size_t i = 0; i < ALLOWANCE_KINDS; i++) {
    if (!allowances->kinds[i].set)
      continue;
    ARRAY_EACH (total, totals)
      if (strncmp(*total, kinds[i].total, strlen(kinds[i].total)) == 0)
        json_array_append_new(checks, check(allowances->kinds[i], sides, *total));
    const char *needed = kinds[i].by_device ? TOTAL_LAUNCHES : kinds[i].total;
    for (int side = 0; side < SIDES; side++)
      if (sides[side].strands.count && !json_object_get(sides[side].totals, needed))
        json_array_append_new(
            sides[side].reasons,
            finding_format("it lacks the totals for a budget on %s", kinds[i].name));
  }
  free(totals.items);
  return checks;
}

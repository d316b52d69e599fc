// devtrace memory: peak and live bytes by device and call site.
#include "analyzer/cli/arguments.h"
#include "analyzer/findings/finding.h"
#include "analyzer/findings/stored.h"
#include "analyzer/formats/json.h"
#include "analyzer/formats/text_stack.h"
#include "analyzer/recorder/recover.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GROWING_RISES = 3, CALLERS_SHOWN = 3 };

#define ROW "  %11s %11s %11s %11s  "

static SizeText size_of(const json_t *object, const char *key) {
  return text_size((uint64_t)finding_number(object, key));
}

// Sites that share a wrapper differ only in its callers.
static void write_callers(const json_t *stack, const json_t *own, const Style *style) {
  size_t i, shown = 0;
  bool past_own = false;
  json_t *frame;
  json_array_foreach (stack, i, frame) {
    if (past_own && !json_object_get(frame, "library") && shown++ < CALLERS_SHOWN)
      style_print(stdout, style, PAINT_DIM, " < %s:%lld", finding_text(frame, "function"),
                  (long long)finding_number(frame, "line"));
    past_own |= frame == own;
  }
}

static void write_site(const json_t *site, const Style *style) {
  const json_t *stack = json_object_get(site, "stack"), *frame = text_own_frame(stack);
  char *count = text_format("%lld", (long long)finding_number(site, "allocations"));
  char *place = frame ? text_frame_place(frame, style) : NULL;
  printf(ROW, size_of(site, "peak").text, size_of(site, "at_peak").text, size_of(site, "live").text,
         count);
  style_print(stdout, style, PAINT_NONE, "%s %s", finding_text(frame, "function"),
              place ? place : "unknown");
  write_callers(stack, frame, style);
  if (json_is_true(json_object_get(site, "blocks")))
    fputs(" (blocks of a pool)", stdout);
  if (finding_number(site, "rises") >= GROWING_RISES)
    style_print(stdout, style, PAINT_YELLOW, " (grew %lld times)",
                (long long)finding_number(site, "rises"));
  putchar('\n');
  if (style->all)
    text_write_stack(stdout, stack, style);
  free(count);
  free(place);
}

static void write_device(const json_t *device, const Style *style) {
  const json_t *sites = json_object_get(device, "sites");
  style_print(stdout, style, PAINT_BOLD, "%s", finding_text(device, "device"));
  printf(" in process %lld: peak %s", (long long)finding_number(device, "pid"),
         size_of(device, "peak").text);
  if (finding_number(device, "capacity"))
    printf(" of %s", size_of(device, "capacity").text);
  printf(", %s live at the end\n", size_of(device, "live").text);
  printf(ROW "site\n", "own peak", "at the peak", "live", "allocations");
  size_t i;
  json_t *site;
  json_array_foreach (sites, i, site)
    write_site(site, style);
  int64_t count = finding_number(device, "site_count");
  if (count > (int64_t)json_array_size(sites))
    printf("  (and %lld smaller sites)\n", (long long)(count - (int64_t)json_array_size(sites)));
}

static void write_text(const json_t *summary, const Style *style) {
  const json_t *devices = json_object_get(summary, "devices");
  if (!json_array_size(devices))
    puts("the trace holds no allocation");
  size_t i;
  json_t *device;
  json_array_foreach (devices, i, device) {
    if (i)
      putchar('\n');
    write_device(device, style);
  }
  if (finding_number(summary, "dropped"))
    printf("\n(and %lld with smaller peaks, of processes that ended)\n",
           (long long)finding_number(summary, "dropped"));
}

static int memory(const Arguments *arguments) {
  Store *store = trace_open(arguments->operands[0]);
  json_t *summary = stored_memory(store);
  Style style = style_for(isatty(STDOUT_FILENO));
  style.all = arguments_has(arguments, "all");
  int status = summary ? EXIT_FINE : complain("%s", store_error(store));
  if (summary && strcmp(arguments_text(arguments, "format", "text"), "json") == 0)
    json_write(stdout, summary);
  else if (summary)
    write_text(summary, &style);
  json_decref(summary);
  store_close(store);
  return status;
}

const Verb verb_memory = {
    .name = "memory",
    .summary = "Show peak and live bytes by device and call site",
    .operands = "TRACE",
    .fewest = 1,
    .most = 1,
    .options = (const Option[]){{"format", "text|json", "the form of the output (default text)"},
                                {"all", NULL, "show each site's stack"},
                                {0}},
    .exits = "0, or 2 for bad usage or input",
    .example = "devtrace memory devtrace.4242.db",
    .main = memory,
};

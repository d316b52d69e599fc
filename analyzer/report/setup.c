#include "analyzer/report/setup.h"

#include "analyzer/findings/finding.h"
#include "base/memory.h"
#include "base/text.h"
#include "trace/definition.h"

#include <string.h>

enum { MOST_VALUES = 8, MOST_LABELS = 64 };

static const struct {
  const char *fact, *label;
} known_facts[] = {{"driver", "NVIDIA driver"}, {FACT_TORCH, "PyTorch"},
                   {FACT_PYTHON, "Python"},     {"kernel", "Linux"},
                   {FACT_HOST, "Host"},         {FACT_COMMAND, "Command"},
                   {FACT_CUPTI, "CUPTI"},       {FACT_LOCATE, "Faults located by"}};

// Takes over the value.
static void add(json_t *setup, const char *label, json_t *value) {
  if (value && !json_object_get(setup, label) && json_object_size(setup) < MOST_LABELS)
    json_object_set_new(setup, label, json_array());
  json_t *values = json_object_get(setup, label), *other;
  size_t i, count = json_array_size(values);
  bool known = !value;
  json_array_foreach (values, i, other)
    known |= json_equal(value, other);
  if (!known && count < MOST_VALUES)
    json_array_append(values, value);
  else if (!known && count == MOST_VALUES)
    json_array_append_new(values, json_string("..."));
  json_decref(value);
}

static void add_gpus(json_t *setup, const json_t *process) {
  size_t i;
  json_t *gpu;
  json_array_foreach (json_object_get(process, "gpus"), i, gpu) {
    long long driver = finding_number(gpu, "driver");
    add(setup, "GPU",
        finding_format("%s (%s, %s)", finding_text(gpu, "name"), finding_text(gpu, "arch"),
                       text_size(finding_number(gpu, "memory")).text));
    add(setup, "CUDA driver API", finding_format("%lld.%lld", driver / 1000, driver % 1000 / 10));
  }
}

static void add_variables(json_t *setup, json_t *facts) {
  static const char start[] = "env.";
  const char *key;
  json_t *value;
  json_object_foreach (facts, key, value) {
    if (strncmp(key, start, strlen(start)) == 0)
      add(setup, key + strlen(start), json_incref(value));
  }
}

json_t *setup_describe(const json_t *report) {
  const json_t *processes = json_object_get(report, "processes");
  json_t *setup = json_object(), *process;
  size_t i;
  json_array_foreach (processes, i, process)
    add_gpus(setup, process);
  for (size_t j = 0; j < COUNT_OF(known_facts); j++)
    json_array_foreach (processes, i, process)
      add(setup, known_facts[j].label,
          json_incref(json_object_get(json_object_get(process, "facts"), known_facts[j].fact)));
  add(setup, "devtrace", json_incref(json_object_get(report, "devtrace")));
  json_array_foreach (processes, i, process)
    add_variables(setup, json_object_get(process, "facts"));
  return setup;
}

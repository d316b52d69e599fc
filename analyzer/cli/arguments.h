// A verb's command line, parsed, and the one way in which verbs complain.
#pragma once

#include "analyzer/cli/verb.h"
#include "base/memory.h"

typedef struct {
  const char *name;
  const char *value; // "" for a flag, and for an optional value that was left out
} GivenOption;

struct Arguments {
  ARRAY(GivenOption) given; // in order, repeats included
  char **operands;          // ended by NULL
  size_t operand_count;
};

// `words[0]` is the verb. False after a complaint. The caller frees `given.items`.
bool arguments_parse(const Verb *verb, int count, char **words, Arguments *arguments);

// The option's last value, or `otherwise`.
const char *arguments_text(const Arguments *arguments, const char *name, const char *otherwise);
bool arguments_has(const Arguments *arguments, const char *name);
// Leaves `number` as it is when the option is absent. False after a complaint.
bool arguments_number(const Arguments *arguments, const char *name, uint64_t *number);

// Prints "devtrace: " and one line on standard error, with control characters made harmless.
// Returns EXIT_USAGE.
int complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

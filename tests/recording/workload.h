// A program that does what its command line lists, one step after another, for the tests of
// recording. A step is a word, or a word, "=" and a value.
#pragma once

#include <stddef.h>

typedef struct {
  const char *name;
  void (*run)(const char *value);
} Step;

// Things that a host may do to a library that lives inside it. Ended by an empty one.
extern const Step host_habits[];

// The steps that come after the present one. Ended by NULL.
extern char **remaining_steps;

long number_in(const char *value);

// The environment variables that a user may set, for the man page and the manual.
#pragma once

typedef struct {
  const char *name;
  const char *option; // the option of `run` that overrides it, or NULL
  const char *help;
} Variable;

// Ended by an empty one.
extern const Variable variables[];

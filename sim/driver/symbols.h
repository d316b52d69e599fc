// The names that NVIDIA's driver exports, and their versions. This header leaves cuda.h out, so
// that symbols.c can give every name a weak definition, which a real one elsewhere replaces.
#pragma once

#include <stdbool.h>

typedef struct {
  void *address; // NULL if there is none
  bool known;    // the driver has the name, at least in a later version
} SymbolAnswer;

// The variant of an unsuffixed name that a program built for `version` gets from `driver`.
SymbolAnswer symbols_find(const char *name, int version, int driver, bool per_thread);
// The first driver version that gives an exported name.
int symbols_since(const char *exported);
// What a function that the simulator lacks does. Defined in lookup.c.
int symbols_missing(const char *exported);

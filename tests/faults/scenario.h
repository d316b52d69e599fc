// A scenario is a small program with a mistake, and its legal twin. A comment of `stack`, `origin`,
// `freed`, `surfaced` or `related` marks the line that the finding's stack of that name must hold.
#pragma once

#include "tests/faults/support.h"

#include <stdio.h>
#include <stdlib.h>

void scenario_register(const char *name, void (*run)(bool faulty));

#define SCENARIO(name)                                             \
  static void name(bool faulty);                                   \
  __attribute__((constructor)) static void register_##name(void) { \
    scenario_register(#name, name);                                \
  }                                                                \
  static void name(bool faulty)

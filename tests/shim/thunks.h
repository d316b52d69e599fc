// Defines a function for every symbol of the driver, which jumps to where its Thunk points. Each is
// weak, so another file may define it instead.
#pragma once

typedef struct {
  const char *symbol;
  int since; // the first version for which cuGetProcAddress gives it, or 0
  void **target;
} Thunk;

#define SYMBOL(name, since)                                                         \
  __attribute__((used)) static void *target_of_##name;                              \
  __asm__(".pushsection .text\n.weak " #name "\n.type " #name ", @function\n" #name \
          ": jmp *target_of_" #name "(%rip)\n.popsection");
#include "sim/driver/symbols.def"
#undef SYMBOL

static const Thunk thunks[] = {
#define SYMBOL(name, since) {#name, since, &target_of_##name},
#include "sim/driver/symbols.def"
#undef SYMBOL
    {0}};

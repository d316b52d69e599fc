// The mistakes that the selftest plants, and healthy controls.
#pragma once

typedef struct {
  const char *name;
  void (*run)(void); // device 0 is current
} Fault;

// Ends with a NULL name.
extern const Fault FAULTS[];

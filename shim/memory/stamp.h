// Stamps an address with what lies there. Memory that only the driver knew of gets its note first,
// dated `now_ns`. The caller sets the result's argument and offset.
#pragma once

#include "shim/x86_64/machine.h"
#include "trace/event.h"

// `worker` is the device that will use the pointer, or DEVICE_NONE.
Pointer stamp(uint64_t address, PointerRole role, int worker, uint64_t now_ns);

static inline Pointer stamp_subject(uint64_t address, uint64_t now_ns) {
  return stamp(address, ROLE_SUBJECT, DEVICE_NONE, now_ns);
}

// For a signal handler: asks the driver nothing, and allocates nothing.
Pointer stamp_from_signal(uint64_t address);

// Whether a word of unknown type is worth stamping.
static inline bool stamp_looks_like_address(uint64_t word) {
  enum { LOWEST_ADDRESS = 1 << 16 };
  return word >= LOWEST_ADDRESS && word < MACHINE_ADDRESS_LIMIT;
}

// Where in the process's own memory an address lies. The answers are PointerFlag values.
#pragma once

#include <stdint.h>

// The thread's live stack, the heap or a file known to be loaded; else 0. No system call.
uint8_t host_plain_region(uint64_t address);
// For an address that is known to be readable. Defines its file in the trace, if it has one.
uint8_t host_region(uint64_t address);

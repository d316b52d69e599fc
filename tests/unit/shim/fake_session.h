// A session that keeps the shim's definitions in memory.
#pragma once

#include "shim/stack/unwind.h"

// NULL unless the id is a stack's.
const Frames *fake_session_stack(uint32_t id);
// The path of the latest object defined at this address, or "".
const char *fake_session_object(uint64_t address);
// Grows each time that the shim looks at the loader, which it does before it unwinds.
extern unsigned fake_session_looks;

// Hands out the shim's stubs where a program asks for the driver's functions by name.
#pragma once

#include "shim/lookup/loader.h"

#include <stdbool.h>

// The function that answers this call of dlsym. entry.S jumps to it.
DlsymFunction *lookup_choose(void *handle, const char *name);

// The stub for the address that the driver gave for `name`, or that address if it has none.
void *lookup_wrap(const char *name, void *address, bool per_thread);

// Records which traced functions resolved to an unknown form. Look-ups come before a session does.
void lookup_report_unknown(void);

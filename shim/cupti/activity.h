// Turns CUPTI's activity records into notes of OP_GPU_WORK. CUPTI hands over a buffer on any
// thread, perhaps inside a driver call, so the records are only decoded there, and written later.
#pragma once

#include "shim/cupti/library.h"

// Gives CUPTI its buffers and asks for the records. On failure `*step` is the function that failed.
CUptiResult activity_start(const char **step);

// Writes what has come, but for the records of calls that have not returned. For one thread only.
void activity_write(void);
// How many records were lost for lack of memory.
uint64_t activity_lost(void);

// Reads a process's definitions as they are appended, after those that it inherited by fork.
#pragma once

#include "trace/journal/reader.h"

// Goes on from `*position`, and advances it. False when the file is damaged.
bool definitions_read(const char *folder, uint32_t serial, uint64_t *position,
                      const JournalSink *sink);

// Where the shim is installed, and where its host was started.
#pragma once

#include <limits.h>
#include <stdbool.h>

// The path of `relative` from the folder that holds libdevtrace.so.
bool home_path(char path[PATH_MAX], const char *relative);
// The working folder when the shim was loaded, or an empty string.
const char *home_starting_folder(void);

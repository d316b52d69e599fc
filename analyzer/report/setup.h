// The environment of a report's runs, as a bug report needs it: versions, GPUs and variables.
#pragma once

#include <jansson.h>

// An object of labels, each with the list of the distinct values that the processes had. The caller
// owns it.
json_t *setup_describe(const json_t *report);

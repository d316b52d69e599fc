// A function's attributes, and how many of its blocks fit on a device.
#pragma once

#include "sim/driver/module.h"

// The function for a launch in `context`. The handle may be a CUkernel.
CUresult function_for_launch(CUfunction handle, Context *context, Function **function);
int function_attribute(const Function *function, CUfunction_attribute attribute);
CUresult function_set(FunctionSettings *settings, CUfunction_attribute attribute, int value,
                      int static_shared_bytes);
CUresult function_parameter(const PtxParameter *parameters, size_t count, size_t index,
                            size_t *offset, size_t *size);
// On one multiprocessor.
int function_resident_blocks(const Function *function, int threads, size_t dynamic_shared_bytes);

// Libraries and their kernels, which belong to no context. A library is loaded into a context only
// when something there needs it, so a binary that does not fit may first fail at a launch.
#pragma once

#include "sim/driver/module.h"

// The function for a CUkernel in a context.
CUresult library_function(CUkernel handle, Context *context, Function **function);

// Running a launch in the interpreter: what memory it reaches, and what its faults become.
#pragma once

#include "sim/driver/queue.h"

// Drops the driver's lock while the kernel runs.
Step kernel_run_step(Work *work, Operation *operation);

// Records the CPU's own faults, so that they are not taken for the GPU's.
#pragma once

// Takes each fatal signal whose disposition is the default. The process dies as it would have.
void signals_watch(void);

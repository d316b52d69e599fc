// The training loop: epochs, steps, checkpoints and the final test.
#pragma once

#include "engine/checkpoint.h"
#include "engine/dataset.h"
#include "engine/options.h"

// The model that these options and this data call for.
ModelShape trainer_model_shape(const Options *options, const Dataset *dataset);

// Trains, tests and prints. The GPUs among `devices` must be open. `resumed` is NULL, or has the
// shape above. Any failure ends the program.
void trainer_run(const Options *options, const Dataset *dataset, const Devices *devices,
                 const Checkpoint *resumed);

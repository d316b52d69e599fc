// One device's share of training: a copy of the model, and the buffers for passes through it.
#pragma once

#include "base/memory.h"
#include "engine/batch.h"

// Sums over samples.
typedef struct {
  double loss, hits;
} Score;

typedef struct {
  Model model;
  Batch batch;
  Activations activations;
  Tensor scores, host_scores;
  ARRAY(Tensor) kept; // Only `--fault leak` puts anything here.
} Replica;

void replica_free(Replica *replica);

// Makes the buffers for passes of up to `samples` samples. False when the device lacks the memory;
// release them then.
bool replica_try_reserve(Replica *replica, int samples, bool mixup);
void replica_release(Replica *replica);
// How many samples a pass could take in the GPU's free memory.
size_t replica_room(const Replica *replica, bool mixup);

// A pass is these three, in order; evaluation leaves out the last. On a GPU the first and the last
// only queue work. The loss's gradient is multiplied by `gradient_scale`.
void replica_forward(Replica *replica, Selection selection, bool training, float gradient_scale);
void replica_read_score(Replica *replica, Selection selection, Score *total);
void replica_backward(Replica *replica, Selection selection);

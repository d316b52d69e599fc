// The replicas of one model, one on each device, and data parallelism among them. The first leads:
// gradients are summed there, the optimizer runs there, and its weights go out to the others.
#pragma once

#include "engine/replica.h"

typedef struct {
  Replica *replicas;
  int count;
  int pass_samples; // The most that one replica takes at a time.
  Tensor inbox;     // On the leader, for another replica's gradient.
} Team;

// The GPUs must be open.
Team team_new(const Devices *devices, ModelShape shape, uint64_t seed, Dtype dtype);
void team_free(Team *team);

Model *team_model(const Team *team);

// The largest batch, of `wanted` samples at most, that seems to fit the devices' free memory.
int team_fit_batch(const Team *team, int wanted, bool mixup);
// Makes the buffers for batches of this size. While memory runs out it halves the passes, so that a
// batch takes several.
void team_reserve(Team *team, int batch, bool mixup);

// Leaves the gradient of the batch's mean loss, times `loss_scale`, in the leader's model.
Score team_compute_gradients(Team *team, Selection batch, float loss_scale);
Score team_evaluate(Team *team, Selection samples);
// To be called after any change to the leader's weights.
void team_share_weights(Team *team);

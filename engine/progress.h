// What an epoch prints on standard output: a live bar on a terminal, and elsewhere about ten lines
// that are the same from run to run.
#pragma once

#include <stdbool.h>

typedef struct {
  double loss; // Summed over the samples.
  int samples;
} LossSum;

typedef struct {
  int epoch, steps, steps_done, steps_skipped;
  bool live;
  double drawn_at;
  LossSum whole, recent;
} Progress;

Progress progress_start(int epoch, int steps);
// `applied` is false for a step that the loss scaler threw away.
void progress_step(Progress *progress, LossSum step, bool applied);
// `loss_scale` is 0 when the loss is not scaled.
void progress_finish(const Progress *progress, float loss_scale);

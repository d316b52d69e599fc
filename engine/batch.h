// Gathering chosen samples on the host, blending them for mixup, and sending them to a device.
#pragma once

#include "engine/dataset.h"
#include "engine/model.h"

// Which samples to take. It owns nothing.
typedef struct {
  const Samples *samples;
  const uint32_t *indices;
  const uint32_t *partners; // For mixup, the sample to blend into each; else NULL.
  float share;              // The weight of a sample against its partner.
  int count;
  uint64_t seen; // How many samples training had taken before the first of these.
} Selection;

// At most `count` samples from `first` on; none if `first` is past the end.
Selection selection_part(Selection whole, int first, int count);

typedef struct {
  Tensor pixels, partners; // `partners` is empty without mixup.
  Tensor labels;           // f32[samples, classes]
  Tensor packed;           // A PackedBatch that points at the first two.
} BatchBuffers;

typedef struct {
  BatchBuffers host, device;
} Batch;

// False when the device lacks the memory. The batch is to be freed either way.
bool batch_try_new(Batch *batch, const Model *model, int samples, bool mixup);
void batch_free(Batch *batch);
size_t batch_sample_bytes(const Model *model, bool mixup);

// Fills `images` with the selection, and returns its labels.
Tensor batch_load(Batch *batch, Selection selection, Tensor images);

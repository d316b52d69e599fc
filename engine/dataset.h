// Labelled images in host memory, read from IDX files or generated.
#pragma once

#include "engine/tensor.h"

enum { DATASET_MAX_PIXELS = 1 << 16 }; // Of one image.

typedef struct {
  Tensor pixels; // u8[samples, pixels]
  Tensor labels; // u8[samples]
} Samples;

typedef struct {
  Samples train, test;
  int classes;
} Dataset;

// Reads MNIST's four files from a folder. Returns NULL, or a message that the caller frees.
char *dataset_read(const char *folder, Dataset *dataset);
// Noisy copies of ten small patterns, always the same.
Dataset dataset_generate(void);
void dataset_free(Dataset *dataset);

// Keeps only the first `limit` samples for training, and as many for testing.
void dataset_limit(Dataset *dataset, int limit);

static inline int samples_count(const Samples *samples) {
  return samples->labels.shape.rows;
}

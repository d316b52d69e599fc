// A named vector or matrix on a device. A Tensor is a handle that is passed by value: whoever made
// it frees it, and copies and views of it own nothing. A zeroed Tensor is empty.
#pragma once

#include "engine/devices.h"

#include <devtrace.h>
#include <stdbool.h>

typedef DevtraceDtype Dtype;

#define F16 DEVTRACE_DTYPE_F16
#define F32 DEVTRACE_DTYPE_F32
#define U8 DEVTRACE_DTYPE_U8
#define U32 DEVTRACE_DTYPE_U32
#define RAW_BYTES DEVTRACE_DTYPE_UNKNOWN

typedef struct {
  int64_t rows, columns; // A vector has no columns.
} Shape;

typedef struct {
  char text[48];
} Name;

typedef struct {
  void *data;
  Device device;
  Dtype dtype;
  Shape shape;
  Name name;
} Tensor;

// "owner.part"
Name tensor_name(const char *owner, const char *part);

// The contents are undefined. When a GPU's memory runs out, the first gives false and the others
// end the program.
bool tensor_try_new(Tensor *tensor, Name name, Device device, Dtype dtype, Shape shape);
Tensor tensor_new(Name name, Device device, Dtype dtype, Shape shape);
// A new tensor on `device` with the name and contents of `source`.
Tensor tensor_to(Tensor source, Device device);
// Replaces the tensor by its copy on `device`.
void tensor_move(Tensor *tensor, Device device);
void tensor_free(Tensor *tensor);

int64_t tensor_count(Tensor tensor);
size_t tensor_bytes(Tensor tensor);
// A view of `count` rows from `first` on.
Tensor tensor_rows(Tensor tensor, int64_t first, int64_t count);

// Copies all of `source` to the start of `target`, between any two devices.
void tensor_copy(Tensor target, Tensor source);
void tensor_zero(Tensor tensor);

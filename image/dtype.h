// The element types of buffers, and their names.
#pragma once

#include <stddef.h>

// Traces may store these numbers: add new ones at the end.
typedef enum {
  DTYPE_UNKNOWN,
  DTYPE_BOOL,
  DTYPE_I8,
  DTYPE_U8,
  DTYPE_I16,
  DTYPE_U16,
  DTYPE_I32,
  DTYPE_U32,
  DTYPE_I64,
  DTYPE_U64,
  DTYPE_F16,
  DTYPE_BF16,
  DTYPE_F32,
  DTYPE_F64,
  DTYPE_COUNT,
} Dtype;

// "f32" and "float32". Both are "" for an unknown type.
const char *dtype_name(Dtype dtype);
const char *dtype_long_name(Dtype dtype);
// In bytes; 0 for an unknown type.
size_t dtype_size(Dtype dtype);
// Takes either name.
Dtype dtype_from_name(const char *name);

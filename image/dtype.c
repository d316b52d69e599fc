#include "image/dtype.h"

#include <string.h>

typedef struct {
  const char *name, *long_name;
  size_t size;
} DtypeRow;

static const DtypeRow ROWS[DTYPE_COUNT] = {
    [DTYPE_UNKNOWN] = {"", "", 0},       [DTYPE_BOOL] = {"bool", "bool", 1},
    [DTYPE_I8] = {"i8", "int8", 1},      [DTYPE_U8] = {"u8", "uint8", 1},
    [DTYPE_I16] = {"i16", "int16", 2},   [DTYPE_U16] = {"u16", "uint16", 2},
    [DTYPE_I32] = {"i32", "int32", 4},   [DTYPE_U32] = {"u32", "uint32", 4},
    [DTYPE_I64] = {"i64", "int64", 8},   [DTYPE_U64] = {"u64", "uint64", 8},
    [DTYPE_F16] = {"f16", "float16", 2}, [DTYPE_BF16] = {"bf16", "bfloat16", 2},
    [DTYPE_F32] = {"f32", "float32", 4}, [DTYPE_F64] = {"f64", "float64", 8},
};

static const DtypeRow *row_of(Dtype dtype) {
  return &ROWS[(unsigned)dtype < DTYPE_COUNT ? dtype : DTYPE_UNKNOWN];
}

const char *dtype_name(Dtype dtype) {
  return row_of(dtype)->name;
}

const char *dtype_long_name(Dtype dtype) {
  return row_of(dtype)->long_name;
}

size_t dtype_size(Dtype dtype) {
  return row_of(dtype)->size;
}

Dtype dtype_from_name(const char *name) {
  for (Dtype dtype = DTYPE_BOOL; name && dtype < DTYPE_COUNT; dtype++) {
    if (strcmp(name, ROWS[dtype].name) == 0 || strcmp(name, ROWS[dtype].long_name) == 0)
      return dtype;
  }
  return DTYPE_UNKNOWN;
}

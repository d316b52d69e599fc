// IDX, the file format of MNIST and its relatives, plain or gzipped. Only arrays of unsigned bytes
// are read. A function that fails returns a message, which the caller frees; else it returns NULL.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { IDX_MAX_RANK = 4, IDX_MAX_BYTES = 1 << 30 };

typedef struct {
  int rank;
  uint32_t sizes[IDX_MAX_RANK]; // None is zero.
  uint8_t *values;
  size_t count;
} Idx;

// After a failure `idx` is empty. Memory is taken as the data arrives, not as the header claims.
char *idx_parse(const uint8_t *bytes, size_t size, Idx *idx);
char *idx_read(const char *path, Idx *idx);
void idx_free(Idx *idx);

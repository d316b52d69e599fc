// A struct that a kernel takes by value.
#pragma once

typedef struct {
  int *first;
  long count;
  int *second;
} Operands;

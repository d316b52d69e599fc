// The host memory that stands in for a GPU's physical memory. It starts as zeros, and large pieces
// take up no room until they are touched. A new Backing lasts until the entry point returns.
#pragma once

#include "sim/driver/device.h"

typedef struct {
  Object object;
  char *bytes;
  uint64_t size;
  Device *charged; // the device whose memory it uses up, or NULL
  int file;        // by which other processes map it, or -1
  bool mapped;     // as opposed to taken from malloc

  CUmemAllocationProp properties; // virtual.c keeps these two, for what cuMemCreate made
  int handles;
} Backing;

CUresult backing_new(Device *charged, uint64_t size, Backing **backing);
// Whole pages, for memory that the program itself will touch.
CUresult backing_new_pages(uint64_t size, Backing **backing);
// Moves the bytes into a file, if they are not in one yet.
CUresult backing_share(Backing *backing);
// Maps the first `size` bytes of such a file, and takes the descriptor over even if that fails.
CUresult backing_from_file(int file, uint64_t size, Backing **backing);

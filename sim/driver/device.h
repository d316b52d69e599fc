// The simulated GPUs that this process can see.
#pragma once

#include "sim/driver/driver.h"
#include "sim/driver/object.h"

enum {
  DEVICE_MULTIPROCESSORS = 4,
  DEVICE_WARP_SIZE = 32,
  DEVICE_BLOCK_THREADS = 1024,
  DEVICE_BLOCK_DEPTH = 64,
  DEVICE_GRID_HEIGHT = 65535,
  DEVICE_MULTIPROCESSOR_BLOCKS = 16,
  DEVICE_SHARED_BYTES = 48 << 10, // for a block that does not ask for more
  DEVICE_ALIGNMENT = 512,
  DEVICE_HIGHEST_PRIORITY = -5,
};

typedef struct {
  int ordinal;  // as this process counts
  int physical; // as the machine counts, whatever CUDA_VISIBLE_DEVICES says
  uint64_t used_bytes;
  Context *primary;
  struct Pool *default_pool, *current_pool;
} Device;

// Applies CUDA_VISIBLE_DEVICES. Called once, without the lock.
CUresult device_discover(void);
CUresult device_find(CUdevice ordinal, Device **device);
// The device at a location, which must be of type CU_MEM_LOCATION_TYPE_DEVICE.
CUresult device_at(const CUmemLocation *location, Device **device);
// NULL when it is hidden from this process.
Device *device_by_physical(int physical);
bool device_can_reach(const Device *device, const Device *peer);

// What varies with the architecture. Defined in device_attributes.c.
typedef struct {
  int arch, multiprocessor_threads, block_shared_bytes;
} DeviceLimits;

const DeviceLimits *device_limits(void);

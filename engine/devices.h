// Where work can run, and the choice among those places.
#pragma once

// A GPU's ordinal, or one of the two names below.
typedef int Device;

enum { DEVICE_AUTO = -2, DEVICE_CPU = -1, DEVICE_LIMIT = 64 };

typedef struct {
  Device items[DEVICE_LIMIT];
  int count;
} Devices;

// Chooses `count` devices: those from `wanted` on, or for DEVICE_AUTO the GPUs with the most
// memory. Returns NULL, or the reason that there are none, which the caller frees.
char *devices_choose(Device wanted, int count, Devices *chosen);

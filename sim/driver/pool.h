// Stream-ordered allocation and its pools. As on hardware, a freed block stays
// within a kernel's reach until a synchronisation lets its pool give it back.
#pragma once

#include "sim/driver/space.h"

// Frees pool or graph memory that no work uses any more.
CUresult pool_free_now(Region *region);
// Gives back the freed blocks that pools hold beyond their thresholds.
void pool_release_spare(void);
// If a device lacks room for `size` bytes, gives back the blocks that nothing uses any more.
void pool_make_room(const Device *device, uint64_t size);

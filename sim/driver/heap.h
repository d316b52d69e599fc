// The memory behind a kernel's own malloc and free.
#pragma once

#include "sim/driver/context.h"

typedef struct Heap Heap;

// These two are called in a kernel's step, with the space's lock and not the driver's.
uint64_t heap_allocate(Heap *heap, uint64_t size);
void heap_release(Heap *heap, uint64_t address);

// Gives the context its heap, if it has none.
CUresult heap_prepare(Context *context);
void heap_destroy(Context *context);

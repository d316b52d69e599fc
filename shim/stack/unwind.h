// Walks a stack with libunwind, and says which words of it prove that a later stack is the same.
// libunwind is loaded privately, since a linked one would take over the host's C++ exceptions.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UNWIND_FRAMES = 192, UNWIND_WITNESSES = 3 * UNWIND_FRAMES };

// Innermost first, as DEFINE_STACK wants them, without the shim's own.
typedef struct {
  size_t count;
  uint64_t addresses[UNWIND_FRAMES];
} Frames;

// A word of the stack, `offset` bytes above the anchor. While the witnesses before it hold, it lies
// in a live frame.
typedef struct __attribute__((packed, aligned(4))) {
  uint64_t value;
  uint32_t offset;
} Witness;

typedef struct {
  size_t count;
  bool sound; // false when no set of words would do, as under a signal handler
  Witness witnesses[UNWIND_WITNESSES];
} Proof;

// Loads libunwind unless that was tried before. Without it every walk gives no frames.
bool unwind_load(void);

// The frames above `anchor`, which is the frame pointer of a function on this stack. `era` is from
// objects_refresh. `proof` may be NULL.
void unwind_from(const void *anchor, uint64_t era, Frames *frames, Proof *proof);
// The frames that a signal interrupted, from its handler.
void unwind_interrupted(void *signal_context, Frames *frames);

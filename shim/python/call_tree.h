// Python stacks, interned by their text in a tree of callers. A stack is the id of its innermost
// frame, and 0 is the empty one. Nothing is freed, so ids and pointers stay good, in a forked child
// too. Reading takes no lock. Nothing here calls malloc.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

typedef uint32_t PythonStack;

enum { PYTHON_STACK_BITS = 24 };

typedef struct {
  PythonStack caller;
  uint32_t line;
  const char *function, *file;
} PythonFrame;

// The stack that has this frame on top of `frame.caller`, or 0 when the tree is full or the thread
// is already inside this function.
PythonStack call_tree_add(PythonFrame frame);

// These two take any stack but the empty one.
PythonFrame call_tree_frame(PythonStack stack);
// Where the id that the trace knows the stack by is kept. It starts as 0.
_Atomic uint32_t *call_tree_trace_id(PythonStack stack);

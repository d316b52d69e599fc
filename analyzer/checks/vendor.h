// Recognises the work of NVIDIA's libraries, whose private conventions a trace cannot follow, so
// that only a real fault counts against them. The CUDA runtime is not one: programs launch their
// own kernels through it.
#pragma once

#include "analyzer/checks/check.h"

bool vendor_owns_file(const char *path);
// The driver, the runtime and the tracer, which a call only passes through.
bool vendor_carries_calls(const char *path);
bool vendor_starts_stack(Stack stack);

bool vendor_made_call(Scene *scene, uint32_t stack);
bool vendor_owns_task(Scene *scene, Task task);
// NCCL's kernels wait for other ranks, so they are often unfinished through no fault of their own.
bool vendor_is_collective(const Kernel *kernel);

// Executable graphs, and the nodes that they hold.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  uint64_t handle; // by which the trace knows it
  // The node of the instantiated graph that it is, or whose child graph holds it. The program names
  // it so even after an update from another graph.
  uint64_t original;
  bool is_kernel, disabled;
  bool changed; // in the executable graph alone, so that `handle` no longer describes it
} Node;

typedef struct {
  Node *nodes;
  size_t count, capacity;
} NodeList;

// Appends the nodes that do something, with child graphs opened, in an order that the graph allows.
// False if the driver or memory failed. The caller frees `nodes`.
bool graph_list_nodes(uint64_t graph, NodeList *list);

typedef struct {
  NodeList list;
  uint64_t source;
  size_t kernels;
  bool waits; // holds a kernel that waits for other GPUs
} Executable;

// Takes over the list, in place of any that it had. NULL without memory.
Executable *executable_set(uint64_t handle, uint64_t source, NodeList list);
Executable *executable_find(uint64_t handle);
void executable_remove(uint64_t handle);

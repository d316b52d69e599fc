// A node's parameters, in the one form that covers every type, to work and back.
#pragma once

#include "sim/driver/graph.h"

// For an allocation, this sets the address in `parameters`.
CUresult node_new_work(CUgraphNodeParams *parameters, Work **work);
// What it points at lasts as long as the work.
CUgraphNodeParams node_describe(const Work *work);
// Gives a node new work of the same type.
CUresult node_set(Node *node, CUgraphNodeParams *parameters);

// Newer than some of the headers that the simulator is built with.
CUresult cuGraphNodeGetParams(CUgraphNode handle, CUgraphNodeParams *parameters);

// Added to forwarder.c, this calls every node conditional. The simulator has no such nodes.
#include <cuda.h>

CUresult cuGraphNodeGetType(__attribute__((unused)) CUgraphNode node, CUgraphNodeType *type) {
  *type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  return CUDA_SUCCESS;
}

#include "tests/unit/sim/fixture.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

static CUstream capturing(CUstreamCaptureMode mode) {
  CUstream stream = new_stream(0);
  OK(cuStreamBeginCapture_v2(stream, mode));
  return stream;
}

static CUgraph captured(CUstream stream) {
  CUgraph graph;
  OK(cuStreamEndCapture(stream, &graph));
  return graph;
}

static CUgraphExec instantiate(CUgraph graph) {
  CUgraphExec executable;
  OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  return executable;
}

static CUgraph graph_that_adds(CUdeviceptr word, int amount, int times) {
  CUstream stream = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
  for (int i = 0; i < times; i++)
    OK(launch_add(stream, word, word, amount));
  return captured(stream);
}

static CUgraphNode first_node(CUgraph graph) {
  CUgraphNode node;
  OK(cuGraphGetNodes(graph, &node, &(size_t){1}));
  return node;
}

static void assert_ruined(CUstream stream) {
  CUgraph graph;
  FAILS(cuMemsetD8Async(0, 0, 0, stream), STREAM_CAPTURE_INVALIDATED);
  FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
  assert_null(graph);
  OK(cuStreamSynchronize(stream));
}

TEST(captured_work_runs_at_each_launch_and_not_before) {
  CUdeviceptr word = device_word(0);
  CUgraph graph = graph_that_adds(word, 3, 2);
  CUgraphExec executable = instantiate(graph);
  OK(cuGraphDestroy(graph));
  assert_int_equal(read_word(word), 0);
  OK(cuGraphLaunch(executable, NULL));
  OK(cuGraphLaunch(executable, NULL));
  OK(cuGraphExecDestroy(executable));
  assert_int_equal(read_word(word), 12);
}

TEST(events_fork_and_join_a_capture) {
  CUdeviceptr left = device_word(1), right = device_word(0);
  CUstream side = new_stream(0), origin = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
  CUevent event = new_event();
  OK(launch_add(origin, left, left, 1));
  OK(cuEventRecord(event, origin));
  OK(cuStreamWaitEvent(side, event, 0));
  OK(launch_add(side, right, left, 10));
  OK(cuEventRecord(event, side));
  OK(cuStreamWaitEvent(origin, event, 0));
  OK(cuMemcpyDtoDAsync_v2(left, right, sizeof(int), origin));
  CUgraph graph = captured(origin);
  size_t nodes, edges;
  OK(cuGraphGetNodes(graph, NULL, &nodes));
  OK(cuGraphGetEdges(graph, NULL, NULL, &edges));
  assert_true(nodes == 3 && edges == 3);
  OK(cuGraphLaunch(instantiate(graph), side));
  assert_int_equal(read_word(left), 12);
}

TEST(a_fork_that_is_never_joined_fails_the_capture) {
  CUdeviceptr word = device_word(0);
  CUstream side = new_stream(0), origin = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
  CUevent event = new_event();
  CUgraph graph;
  OK(cuEventRecord(event, origin));
  OK(cuStreamWaitEvent(side, event, 0));
  OK(launch_add(side, word, word, 1));
  FAILS(cuStreamEndCapture(origin, &graph), STREAM_CAPTURE_UNJOINED);
  OK(cuStreamQuery(side));
}

TEST(what_cannot_be_captured_ruins_the_capture) {
  CUdeviceptr word = device_word(0);
  CUevent event = new_event();
  FAILS(cuStreamBeginCapture(NULL), STREAM_CAPTURE_UNSUPPORTED);
  CUstream stream = capturing(CU_STREAM_CAPTURE_MODE_RELAXED);
  FAILS(cuStreamSynchronize(stream), STREAM_CAPTURE_UNSUPPORTED);
  assert_ruined(stream);
  stream = capturing(CU_STREAM_CAPTURE_MODE_RELAXED);
  FAILS(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED);
  assert_ruined(stream);
  stream = capturing(CU_STREAM_CAPTURE_MODE_RELAXED);
  FAILS(cuMemsetD8_v2(word, 0, 1), STREAM_CAPTURE_IMPLICIT);
  assert_ruined(stream);
  OK(cuEventRecord(event, NULL));
  stream = capturing(CU_STREAM_CAPTURE_MODE_RELAXED);
  FAILS(cuStreamWaitEvent(stream, event, 0), STREAM_CAPTURE_ISOLATION);
  assert_ruined(stream);
  stream = capturing(CU_STREAM_CAPTURE_MODE_RELAXED);
  OK(cuEventRecord(event, stream));
  FAILS(cuEventQuery(event), CAPTURED_EVENT);
  assert_ruined(stream);
}

static void *allocate(UNUSED void *argument) {
  CUdeviceptr address;
  cuCtxSetCurrent(contexts[0]);
  return (void *)(intptr_t)cuMemAlloc_v2(&address, 1);
}

static CUresult allocate_on_another_thread(void) {
  pthread_t thread;
  void *result;
  assert_int_equal(pthread_create(&thread, NULL, allocate, NULL), 0);
  pthread_join(thread, &result);
  return (CUresult)(intptr_t)result;
}

TEST(the_mode_says_which_threads_may_allocate_during_a_capture) {
  CUstream stream = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
  FAILS(allocate_on_another_thread(), STREAM_CAPTURE_UNSUPPORTED);
  assert_ruined(stream);
  stream = capturing(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  OK(allocate_on_another_thread());
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  OK(cuThreadExchangeStreamCaptureMode(&mode));
  assert_null(allocate(NULL));
  OK(cuThreadExchangeStreamCaptureMode(&mode));
  FAILS((intptr_t)allocate(NULL), STREAM_CAPTURE_UNSUPPORTED);
  assert_ruined(stream);
}

static void multiply_by_ten(void *word) {
  *(int *)word *= 10;
}

TEST(nodes_run_in_the_order_of_their_edges) {
  volatile int *word = pinned_word();
  CUgraph graph;
  CUgraphNode host, child, fill;
  CUgraphExec executable;
  CUDA_MEMSET_NODE_PARAMS four = {(uintptr_t)word, .value = 4, .elementSize = 4, 1, 1};
  OK(cuGraphCreate(&graph, 0));
  OK(cuGraphAddHostNode(&host, graph, NULL, 0,
                        &(CUDA_HOST_NODE_PARAMS){multiply_by_ten, (void *)word}));
  OK(cuGraphAddChildGraphNode(&child, graph, &host, 1, graph_that_adds((uintptr_t)word, 2, 1)));
  OK(cuGraphAddMemsetNode(&fill, graph, &child, 1, &four, contexts[0]));
  OK(cuGraphAddDependencies(graph, &fill, &host, 1));
  FAILS(cuGraphInstantiateWithFlags(&executable, graph, 0), INVALID_VALUE);
  OK(cuGraphRemoveDependencies(graph, &child, &fill, 1));
  OK(cuGraphLaunch(instantiate(graph), NULL));
  OK(cuCtxSynchronize());
  assert_int_equal(*word, 42);
}

TEST(an_executable_changes_only_by_its_own_updates) {
  CUdeviceptr word = device_word(0);
  CUgraph graph = graph_that_adds(word, 1, 1);
  CUgraphNode node = first_node(graph);
  CUgraphExec executable = instantiate(graph);
  CUDA_KERNEL_NODE_PARAMS kernel;
  CUgraphExecUpdateResultInfo outcome;
  OK(cuGraphKernelNodeGetParams_v2(node, &kernel));
  assert_int_equal(*(CUdeviceptr *)kernel.kernelParams[1], word);
  kernel.kernelParams = (void *[]){&word, &word, &(int){10}};
  OK(cuGraphKernelNodeSetParams_v2(node, &kernel));
  OK(cuGraphLaunch(executable, NULL));
  OK(cuGraphExecUpdate_v2(executable, graph_that_adds(word, 100, 1), &outcome));
  OK(cuGraphLaunch(executable, NULL));
  OK(cuGraphExecKernelNodeSetParams_v2(executable, node, &kernel));
  OK(cuGraphLaunch(executable, NULL));
  OK(cuGraphNodeSetEnabled(executable, node, false));
  OK(cuGraphLaunch(executable, NULL));
  assert_int_equal(read_word(word), 111);
  FAILS(cuGraphExecUpdate_v2(executable, graph_that_adds(word, 1, 2), &outcome),
        GRAPH_EXEC_UPDATE_FAILURE);
  assert_int_equal(outcome.result, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
}

TEST(a_kernel_node_stays_cooperative_when_its_parameters_change) {
  CUgraphNode node = first_node(graph_that_adds(device_word(0), 1, 1));
  CUkernelNodeAttrValue value = {.cooperative = 1}, kept = {0};
  CUDA_KERNEL_NODE_PARAMS_v1 kernel;
  OK(cuGraphKernelNodeSetAttribute(node, CU_KERNEL_NODE_ATTRIBUTE_COOPERATIVE, &value));
  OK(cuGraphKernelNodeGetParams(node, &kernel));
  OK(cuGraphKernelNodeSetParams(node, &kernel));
  OK(cuGraphKernelNodeGetAttribute(node, CU_KERNEL_NODE_ATTRIBUTE_COOPERATIVE, &kept));
  assert_int_equal(kept.cooperative, 1);
}

TEST(a_replay_after_a_free_faults) {
  CUdeviceptr word = device_word(0);
  CUgraphExec executable = instantiate(graph_that_adds(word, 1, 1));
  OK(cuMemFree_v2(word));
  OK(cuGraphLaunch(executable, NULL));
  FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

TEST(a_graphs_allocation_must_be_freed_before_the_next_launch) {
  CUdeviceptr source = device_word(5), scratch, kept;
  size_t before, after;
  OK(launch_add(NULL, source, source, 0));
  OK(cuMemGetInfo_v2(&before, NULL));
  CUstream stream = capturing(CU_STREAM_CAPTURE_MODE_GLOBAL);
  OK(cuMemAllocAsync(&scratch, MIB, stream));
  OK(cuMemAllocAsync(&kept, MIB, stream));
  OK(launch_add(stream, scratch, source, 1));
  OK(launch_add(stream, kept, scratch, 1));
  OK(cuMemFreeAsync(scratch, stream));
  CUgraph graph = captured(stream);
  CUgraphExec executable = instantiate(graph);
  OK(cuGraphLaunch(executable, stream));
  FAILS(cuGraphLaunch(executable, stream), INVALID_VALUE);
  OK(cuMemFreeAsync(kept, stream));
  OK(cuGraphLaunch(executable, stream));
  OK(cuGraphExecDestroy(executable));
  OK(cuGraphDestroy(graph));
  assert_int_equal(read_word(kept), 7);
  OK(cuMemFree_v2(kept));
  OK(cuMemGetInfo_v2(&after, NULL));
  assert_int_equal(after, before);
}

static void raise_flag(void *flag) {
  *(atomic_bool *)flag = true;
}

TEST(a_user_object_lasts_until_the_last_launch_ends) {
  static atomic_bool destroyed;
  CUgraph graph = graph_that_adds(device_word(0), 1, 1);
  CUuserObject object;
  OK(cuUserObjectCreate(&object, &destroyed, raise_flag, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  OK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  CUgraphExec executable = instantiate(graph);
  volatile int *gate = hold(NULL);
  OK(cuGraphLaunch(executable, NULL));
  OK(cuGraphDestroy(graph));
  OK(cuGraphExecDestroy(executable));
  FAILS(cuStreamQuery(NULL), NOT_READY);
  assert_false(destroyed);
  *gate = 1;
  while (!destroyed)
    sched_yield();
}

int main(void) {
  const struct CMUnitTest tests[] = {
      DRIVER_TEST(captured_work_runs_at_each_launch_and_not_before),
      DRIVER_TEST(events_fork_and_join_a_capture),
      DRIVER_TEST(a_fork_that_is_never_joined_fails_the_capture),
      DRIVER_TEST(what_cannot_be_captured_ruins_the_capture),
      DRIVER_TEST(the_mode_says_which_threads_may_allocate_during_a_capture),
      DRIVER_TEST(nodes_run_in_the_order_of_their_edges),
      DRIVER_TEST(an_executable_changes_only_by_its_own_updates),
      DRIVER_TEST(a_kernel_node_stays_cooperative_when_its_parameters_change),
      DRIVER_TEST(a_replay_after_a_free_faults),
      DRIVER_TEST(a_graphs_allocation_must_be_freed_before_the_next_launch),
      DRIVER_TEST(a_user_object_lasts_until_the_last_launch_ends),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

// Programs for --cupti. They keep to the calls that double.c sees.
#include "tests/faults/scenario.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, LAUNCHES_EACH = 500, LONG_RUN_LAUNCHES = 60000, UPLOAD_BYTES = 64 };

typedef struct {
  CUcontext context;
  CUfunction add, swap;
  CUdeviceptr buffer;
  CUstream stream;
} Rig;

static Rig new_rig(void) {
  CUcontext context = on_device(0);
  return (Rig){context, kernel_named(ADD), kernel_named("swap_lanes"), new_buffer(), new_stream(0)};
}

static void add(Rig rig) {
  LAUNCH(rig.add, rig.stream, &rig.buffer, &rig.buffer, INT(1));
}

static void swap(Rig rig, int mask) {
  LAUNCH(rig.swap, rig.stream, &rig.buffer, &mask);
}

SCENARIO(each_kind_of_work) {
  static char host[UPLOAD_BYTES];
  CUcontext other = on_device(1);
  CUdeviceptr far = new_buffer();
  Rig rig = new_rig();
  MUST(cuMemsetD8(rig.buffer, 0, 16));
  MUST(cuMemcpyHtoDAsync(rig.buffer, host, sizeof host, rig.stream));
  add(rig);
  MUST(cuMemcpyPeer(far, other, rig.buffer, rig.context, 32));
  MUST(cuCtxSynchronize());
  on_device(1);
  MUST(LAUNCH(kernel_named("swap_lanes"), NULL, &far, INT(faulty ? HALF_MASK : FULL_MASK)));
  MUST(cuCtxSynchronize());
}

static void *launch_many(void *shared) {
  Rig rig = *(Rig *)shared;
  MUST(cuCtxSetCurrent(rig.context));
  rig.stream = CU_STREAM_PER_THREAD;
  rig.buffer = new_buffer();
  for (int i = 0; i < LAUNCHES_EACH; i++)
    add(rig);
  MUST(cuStreamSynchronize(rig.stream));
  return NULL;
}

SCENARIO(many_threads) {
  Rig rig = new_rig();
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++)
    pthread_create(&threads[i], NULL, launch_many, &rig);
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  if (!faulty)
    return;
  // It waits to be killed.
  puts("done");
  fflush(stdout);
  pause();
}

// The launches are alike, so nothing but completion can single one out.
SCENARIO(alike_in_a_queue) {
  Rig rig = new_rig();
  for (int i = 1; i <= 9; i++) {
    MUST(cuMemsetD8(rig.buffer, 0, 1));
    LAUNCH(rig.swap, rig.stream, &rig.buffer, INT(faulty && i >= 5 ? HALF_MASK : FULL_MASK));
  }
  MUST(cuCtxSynchronize());
}

static CUgraphExec graph_of_three(Rig rig, int mask) {
  begin_capture(rig.stream);
  add(rig);
  swap(rig, mask);
  add(rig);
  return instantiate(end_capture(rig.stream));
}

SCENARIO(graph_twice) {
  Rig rig = new_rig();
  CUgraphExec graph = graph_of_three(rig, faulty ? HALF_MASK : FULL_MASK);
  cuGraphLaunch(graph, rig.stream);
  cuGraphLaunch(graph, rig.stream);
  MUST(cuCtxSynchronize());
}

SCENARIO(private_launch) {
  CUresult (*launch)(const CUDA_KERNEL_NODE_PARAMS *) = dlsym(RTLD_DEFAULT, "double_launch");
  Rig rig = new_rig();
  add(rig);
  int mask = faulty ? HALF_MASK : FULL_MASK;
  void *arguments[] = {&rig.buffer, &mask};
  CUDA_KERNEL_NODE_PARAMS node = node_of(rig.swap, arguments);
  MUST(launch(&node));
  launch(&node);
  MUST(cuCtxSynchronize());
}

// The first launch is given host memory and leaves it alone.
SCENARIO(harmless_pointer_then_a_fault) {
  static float host[WARP];
  Rig rig = new_rig();
  MUST(LAUNCH(rig.add, rig.stream, &rig.buffer, &(float *){host}, INT(0)));
  MUST(LAUNCH(kernel_named("poke"), rig.stream, &rig.buffer, LONG(faulty ? FAR_AWAY : 0)));
  MUST(cuCtxSynchronize());
}

SCENARIO(child_exits) {
  Rig rig = new_rig();
  add(rig);
  MUST(cuCtxSynchronize());
  if (fork() == 0)
    exit(faulty);
  wait(NULL);
}

SCENARIO(asks_whether_cupti_is_free) {
  bool (*is_free)(void) = dlsym(RTLD_DEFAULT, "double_is_free");
  add(new_rig());
  exit(is_free() == faulty);
}

SCENARIO(long_run) {
  Rig rig = new_rig();
  for (int i = 0; i < LONG_RUN_LAUNCHES; i++)
    swap(rig, faulty ? HALF_MASK : FULL_MASK);
  MUST(cuCtxSynchronize());
}

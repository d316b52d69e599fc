// Memory and handles that are not where their user can reach them, and buffers of the wrong type.
#include "tests/faults/scenario.h"

#include <pthread.h>

static float lookup_table[WARP];

static CUdeviceptr address_of(const void *host) {
  return (CUdeviceptr)(uintptr_t)host;
}

SCENARIO(named_host_buffer) {
  on_device(0);
  CUfunction add = kernel_named(ADD);
  float *host = calloc(1, BYTES);
  devtrace_name_tensor(host, "head.weight", DEVTRACE_DTYPE_F32, 2, (int64_t[]){4, 8}); // origin
  CUdeviceptr sum = new_buffer(), copy = new_buffer(), term = faulty ? address_of(host) : copy;
  MUST(cuMemcpyHtoD(copy, host, BYTES)); // related
  for (int i = 0; i < 3; i++)
    MUST(LAUNCH(add, NULL, &sum, &term, INT(1))); // stack
  cuCtxSynchronize();                             // surfaced
  for (int i = 0; i < 100; i++)
    cuMemsetD8(sum, 0, BYTES);
  MUST(cuCtxSynchronize());
  free(host);
}

SCENARIO(global_array) {
  on_device(0);
  CUdeviceptr sum = new_buffer(), term = address_of(lookup_table);
  if (!faulty)
    MUST(cuMemHostRegister(lookup_table, BYTES, CU_MEMHOSTREGISTER_DEVICEMAP));
  MUST(LAUNCH(kernel_named(ADD), NULL, &sum, &term, INT(1))); // stack
  MUST(cuCtxSynchronize());
}

SCENARIO(stack_array) {
  on_device(0);
  float local[WARP] = {0};
  CUdeviceptr sum = new_buffer(), term = address_of(local);
  if (!faulty)
    MUST(cuMemAllocManaged(&term, BYTES, CU_MEM_ATTACH_GLOBAL));
  MUST(LAUNCH(kernel_named(ADD), NULL, &sum, &term, INT(1))); // stack
  MUST(cuCtxSynchronize());
}

SCENARIO(unread_host_pointer) {
  on_device(0);
  CUfunction add = kernel_named(ADD);
  CUdeviceptr sum = new_buffer(), term = faulty ? address_of(lookup_table) : 0;
  for (int i = 0; i < 5; i++) {
    MUST(LAUNCH(add, NULL, &sum, &term, INT(0))); // stack
    MUST(cuCtxSynchronize());
  }
}

SCENARIO(unread_then_read) {
  on_device(0);
  CUfunction add = kernel_named(ADD);
  CUdeviceptr sum = new_buffer(), term = faulty ? address_of(lookup_table) : sum;
  MUST(LAUNCH(add, NULL, &sum, &term, INT(0)));
  MUST(cuCtxSynchronize());
  MUST(LAUNCH(add, NULL, &sum, &term, INT(1))); // stack
  MUST(cuCtxSynchronize());
}

SCENARIO(several_left_behind) {
  static float weight[WARP], bias[WARP];
  on_device(0);
  CUfunction add = kernel_named(ADD);
  CUdeviceptr sum = new_buffer();
  CUdeviceptr first = faulty ? address_of(weight) : sum, second = faulty ? address_of(bias) : sum;
  MUST(LAUNCH(add, NULL, &sum, &first, INT(1))); // stack
  MUST(LAUNCH(add, NULL, &sum, &second, INT(1)));
  MUST(cuCtxSynchronize());
}

typedef struct {
  int device;
  CUdeviceptr batch;
} Loader;

static void *load_batch(void *argument) {
  Loader *loader = argument;
  on_device(loader->device);
  loader->batch = new_buffer(); // the worker's allocation
  return NULL;
}

SCENARIO(worker_on_other_gpu) {
  on_device(1);
  Loader loader = {.device = faulty ? 0 : 1};
  pthread_t worker;
  pthread_create(&worker, NULL, load_batch, &loader);
  pthread_join(worker, NULL);
  CUdeviceptr sum = new_buffer();
  MUST(LAUNCH(kernel_named(ADD), NULL, &sum, &loader.batch, INT(1))); // stack
  MUST(cuCtxSynchronize());
}

SCENARIO(peer_access_disabled) {
  CUcontext other = on_device(1);
  CUdeviceptr term = new_buffer(); // origin
  on_device(0);
  CUfunction add = kernel_named(ADD);
  CUdeviceptr sum = new_buffer();
  MUST(cuCtxEnablePeerAccess(other, 0));
  MUST(LAUNCH(add, NULL, &sum, &term, INT(1)));
  MUST(cuCtxSynchronize());
  if (faulty)
    MUST(cuCtxDisablePeerAccess(other));
  MUST(LAUNCH(add, NULL, &sum, &term, INT(1))); // stack
  MUST(cuCtxSynchronize());
}

SCENARIO(mapping_for_its_owner_only) {
  CUcontext other = on_device(1);
  CUdeviceptr term = reserve(1);
  map_memory(term, 1); // origin
  on_device(0);
  MUST(cuCtxEnablePeerAccess(other, 0));
  if (!faulty)
    grant(term, 0);
  CUdeviceptr sum = new_buffer();
  MUST(LAUNCH(kernel_named(ADD), NULL, &sum, &term, INT(1))); // stack
  MUST(cuCtxSynchronize());
}

SCENARIO(pool_for_its_owner_only) {
  on_device(1);
  CUdeviceptr term;
  CUmemoryPool pool;
  MUST(cuDeviceGetDefaultMemPool(&pool, 1));
  MUST(cuMemAllocAsync(&term, BYTES, NULL)); // origin
  MUST(cuCtxSynchronize());
  on_device(0);
  CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  if (!faulty)
    MUST(cuMemPoolSetAccess(pool, &access, 1));
  CUdeviceptr sum = new_buffer();
  MUST(LAUNCH(kernel_named(ADD), NULL, &sum, &term, INT(1))); // stack
  MUST(cuCtxSynchronize());
}

// The legal twins of these two hold the same host pointer, in a slot that the kernel leaves alone.
SCENARIO(host_pointer_in_struct) {
  on_device(0);
  Parts parts = {faulty ? 2 : 1, {(float *)new_buffer(), lookup_table}};
  MUST(LAUNCH(kernel_named("zero_parts"), NULL, &parts)); // stack
  MUST(cuCtxSynchronize());                               // surfaced
}

SCENARIO(host_pointer_in_table) {
  on_device(0);
  Parts parts = {faulty ? 2 : 1, {(float *)new_buffer(), lookup_table}};
  CUdeviceptr table = new_buffer();
  MUST(cuMemcpyHtoD(table, &parts, sizeof parts));        // origin
  MUST(LAUNCH(kernel_named("zero_table"), NULL, &table)); // stack
  MUST(cuCtxSynchronize());
}

SCENARIO(integers_and_ends) {
  on_device(0);
  CUdeviceptr begin = new_buffer(), end = begin + BYTES, seed = address_of(lookup_table);
  if (faulty)
    begin = seed, end = seed + BYTES;
  MUST(LAUNCH(kernel_named("zero_span"), NULL, &begin, &end, &seed)); // stack
  MUST(cuCtxSynchronize());
}

SCENARIO(cpu_reads_device_memory) {
  on_device(0);
  CUdeviceptr loss = new_buffer(); // origin
  if (!faulty)
    MUST(cuMemAllocManaged(&loss, BYTES, CU_MEM_ATTACH_GLOBAL));
  printf("%g\n", ((volatile float *)loss)[1]); // stack
}

SCENARIO(memset_of_host_memory) {
  on_device(0);
  MUST(cuMemsetD8(faulty ? address_of(lookup_table) : new_buffer(), 0, BYTES)); // stack
}

SCENARIO(graph_outlives_peer_access) {
  CUcontext other = on_device(1);
  CUdeviceptr term = new_buffer(); // origin
  on_device(0);
  CUfunction add = kernel_named(ADD);
  CUdeviceptr sum = new_buffer();
  CUstream stream = new_stream(0);
  begin_capture(stream);
  MUST(LAUNCH(add, stream, &sum, &term, INT(1))); // related
  CUgraphExec graph = instantiate(end_capture(stream));
  MUST(cuCtxEnablePeerAccess(other, 0));
  MUST(cuGraphLaunch(graph, stream));
  MUST(cuCtxSynchronize());
  if (faulty)
    MUST(cuCtxDisablePeerAccess(other));
  MUST(cuGraphLaunch(graph, stream)); // stack
  MUST(cuCtxSynchronize());
}

SCENARIO(stream_of_other_gpu) {
  on_device(1);
  CUstream stream = new_stream(0); // origin
  CUevent ready = new_event();
  MUST(cuMemsetD8Async(new_buffer(), 0, BYTES, stream));
  MUST(cuEventRecord(ready, stream));
  on_device(0);
  CUdeviceptr sum = new_buffer();
  MUST(cuStreamWaitEvent(NULL, ready, 0));
  MUST(LAUNCH(kernel_named(ADD), faulty ? stream : NULL, &sum, &sum, INT(1))); // stack
  MUST(cuCtxSynchronize());
}

SCENARIO(function_of_other_gpu) {
  on_device(1);
  CUfunction add = kernel_named(ADD); // origin
  new_buffer();
  on_device(0);
  CUdeviceptr sum = new_buffer();
  MUST(LAUNCH(faulty ? add : kernel_named(ADD), new_stream(0), &sum, &sum, INT(1))); // stack
}

SCENARIO(event_of_other_gpu) {
  on_device(1);
  CUevent event = new_event(); // origin
  new_buffer();
  on_device(0);
  new_buffer();
  MUST(cuEventRecord(faulty ? event : new_event(), new_stream(0))); // stack
}

SCENARIO(upload_with_swapped_sides) {
  on_device(0);
  CUdeviceptr buffer = new_buffer();
  MUST(faulty ? cuMemcpyHtoD(address_of(lookup_table), (void *)buffer, BYTES) // stack
              : cuMemcpy(address_of(lookup_table), buffer, BYTES));
}

SCENARIO(upload_from_device_memory) {
  on_device(0);
  void *pinned;
  MUST(cuMemAllocHost(&pinned, BYTES));
  CUdeviceptr to = new_buffer(), from = new_buffer(); // origin
  MUST(cuMemcpyDtoD(to, address_of(pinned), BYTES));
  MUST(cuMemcpyHtoD(to, faulty ? (void *)from : pinned, BYTES)); // stack
}

SCENARIO(halves_read_as_floats) {
  on_device(0);
  CUdeviceptr sum = new_buffer();
  CUdeviceptr term = new_buffer(); // origin
  DevtraceDtype dtype = faulty ? DEVTRACE_DTYPE_F16 : DEVTRACE_DTYPE_F32;
  devtrace_name_tensor((void *)term, "adapter", dtype, 1, (int64_t[]){WARP});
  MUST(LAUNCH(kernel_named(ZERO_BYTES), NULL, &term, &term, &term));
  MUST(LAUNCH(kernel_named(ADD), NULL, &sum, &term, INT(1))); // stack
  MUST(LAUNCH(kernel_named(ADD), NULL, &term, &sum, INT(1)));
  MUST(cuCtxSynchronize());
}

// The wider type runs off the end of the mapping.
SCENARIO(floats_read_as_doubles) {
  on_device(0);
  CUdeviceptr range = reserve(2), values = range + mapping_size() - BYTES;
  map_memory(range, 0); // origin
  devtrace_name_tensor((void *)values, "values", DEVTRACE_DTYPE_F32, 1, (int64_t[]){WARP});
  MUST(LAUNCH(kernel_named(faulty ? ZERO_DOUBLES : ADD), NULL, &values, &values, INT(1))); // stack
  MUST(cuCtxSynchronize()); // surfaced
}

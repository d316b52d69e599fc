// A stand-in for libcupti, which gives the newest records of the headers that it is built with.
// Preloaded behind the shim, it sees the driver's calls as CUPTI does, and it times their work with
// host functions on the same stream. So after a fault, work that never ran has no times.
//
// CUPTI_DOUBLE chooses a vice: taken, refuses, future, mute, drops, hangs or ends-all.
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_version.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#if CUPTI_API_VERSION >= 130200
typedef CUpti_ActivityKernel11 KernelRecord;
#elif CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 KernelRecord;
#else
typedef CUpti_ActivityKernel9 KernelRecord;
#endif

#define SYMBOL(name) #name
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, SYMBOL(name)))
#define UNUSED __attribute__((unused))

enum { MOST_NODES = 16, MOST_CALLBACKS = 1024, DROPPED = 3, STREAM_ID = 7 };

typedef struct Pending {
  union {
    CUpti_Activity any;
    KernelRecord kernel;
    CUpti_ActivityMemcpy6 copy;
    CUpti_ActivityMemcpyPtoP4 peer;
    CUpti_ActivityMemset4 fill;
  };
  _Atomic uint64_t start, end;
  struct Pending *next;
} Pending;

// A chain of kernel nodes, which is all that this can run.
typedef struct {
  size_t count;
  CUgraphNode nodes[MOST_NODES];
} Executable;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Pending *first, **last = &first;
static CUpti_CallbackFunc listener;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static bool calls_heard[MOST_CALLBACKS], clones_heard, kinds[CUPTI_ACTIVITY_KIND_COUNT];
static _Atomic uint32_t correlations;
static Executable executable;

static bool has_vice(const char *name) {
  const char *vice = getenv("CUPTI_DOUBLE");
  return vice && strcmp(vice, name) == 0;
}

CUptiResult cuptiGetVersion(uint32_t *version) {
  *version = has_vice("future") ? 140000 : CUPTI_API_VERSION;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **str) {
  *str = result == CUPTI_ERROR_NOT_SUPPORTED ? "CUPTI_ERROR_NOT_SUPPORTED" : NULL;
  return *str ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  *timestamp = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           UNUSED void *userdata) {
  if (listener || has_vice("taken"))
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  listener = callback;
  *subscriber = (CUpti_SubscriberHandle)&listener;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(UNUSED CUpti_SubscriberHandle subscriber) {
  listener = NULL;
  return CUPTI_SUCCESS;
}

// What NVIDIA's driver answers for a table that it does not know.
CUresult cuGetExportTable(UNUSED const void **ppExportTable, UNUSED const CUuuid *pExportTableId) {
  return CUDA_ERROR_INVALID_VALUE;
}

// Whether the shim has left CUPTI as it found it.
bool double_is_free(void) {
  return !listener && !memchr(kinds, true, sizeof kinds);
}

CUptiResult cuptiGetCallbackName(UNUSED CUpti_CallbackDomain domain, uint32_t cbid,
                                 const char **name) {
#define NAMED(function) [CUPTI_DRIVER_TRACE_CBID_##function] = #function
  static const char *const names[MOST_CALLBACKS] = {NAMED(cuLaunchKernel), NAMED(cuGraphLaunch),
                                                    NAMED(cuMemcpyHtoDAsync_v2),
                                                    NAMED(cuMemcpyPeer), NAMED(cuMemsetD8_v2)};
  *name = cbid < MOST_CALLBACKS ? names[cbid] : NULL;
  return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t enable, UNUSED CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API && cbid < MOST_CALLBACKS)
    calls_heard[cbid] = enable;
  else if (domain == CUPTI_CB_DOMAIN_RESOURCE && cbid == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED)
    clones_heard = enable;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *nodeId) {
  *nodeId = ~(uintptr_t)node;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted) {
  if (has_vice("taken"))
    abort(); // the profiler's would be lost
  request = funcBufferRequested;
  complete = funcBufferCompleted;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (has_vice("refuses") && kind == CUPTI_ACTIVITY_KIND_MEMSET)
    return CUPTI_ERROR_NOT_SUPPORTED;
  kinds[kind] = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  kinds[kind] = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(UNUSED CUcontext context, UNUSED uint32_t streamId,
                                              size_t *dropped) {
  static bool told;
  *dropped = has_vice("drops") && !told ? DROPPED : 0;
  told = true;
  return CUPTI_SUCCESS;
}

static size_t size_of(const CUpti_Activity *record) {
  if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
    return sizeof(KernelRecord);
  if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
    return sizeof(CUpti_ActivityMemcpyPtoP4);
  return record->kind == CUPTI_ACTIVITY_KIND_MEMCPY ? sizeof(CUpti_ActivityMemcpy6)
                                                    : sizeof(CUpti_ActivityMemset4);
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity **record) {
  uint8_t *next = *record ? (uint8_t *)*record + size_of(*record) : buffer;
  *record = (CUpti_Activity *)next;
  return next < buffer + validBufferSizeBytes ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

static void put_times(Pending *work) {
  uint64_t end = work->end, start = work->start;
  if (!end && has_vice("ends-all")) {
    cuptiGetTimestamp(&end);
    start = start ?: end;
  }
#define PUT(record) (work->record.start = start, work->record.end = end)
  if (work->any.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
    PUT(kernel);
  else if (work->any.kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
    PUT(peer);
  else if (work->any.kind == CUPTI_ACTIVITY_KIND_MEMCPY)
    PUT(copy);
  else
    PUT(fill);
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  bool forced = flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
  while (forced && has_vice("hangs"))
    pause();
  pthread_mutex_lock(&lock);
  while (first && (forced || first->end) && !has_vice("mute")) {
    uint8_t *buffer;
    size_t size, most, used = 0;
    request(&buffer, &size, &most);
    while (first && (forced || first->end) && used + size_of(&first->any) <= size) {
      // Its stream may still write to an unfinished one, so none is freed.
      put_times(first);
      memcpy(buffer + used, first, size_of(&first->any));
      used += size_of(&first->any);
      if (!(first = first->next))
        last = &first;
    }
    complete(NULL, 0, buffer, size, used);
  }
  pthread_mutex_unlock(&lock);
  return CUPTI_SUCCESS;
}

static uint32_t announce(CUpti_CallbackId id) {
  CUpti_CallbackData data = {.correlationId = ++correlations};
  for (int site = CUPTI_API_ENTER; listener && calls_heard[id] && site <= CUPTI_API_EXIT; site++) {
    data.callbackSite = site;
    listener(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  }
  return data.correlationId;
}

static void stamp(void *place) {
  uint64_t now;
  cuptiGetTimestamp(&now);
  *(_Atomic uint64_t *)place = now;
}

// NULL when the work is to have no record.
static Pending *begin(Pending made, CUstream stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  if (stream)
    NEXT(cuStreamIsCapturing)(stream, &capture);
  Pending *work = kinds[made.any.kind] && !capture ? malloc(sizeof *work) : NULL;
  if (work) {
    *work = made;
    NEXT(cuLaunchHostFunc)(stream, stamp, (void *)&work->start);
  }
  return work;
}

static CUresult end(Pending *work, CUstream stream, CUresult result) {
  if (work && result == CUDA_SUCCESS) {
    NEXT(cuLaunchHostFunc)(stream, stamp, (void *)&work->end);
    pthread_mutex_lock(&lock);
    *last = work;
    last = &work->next;
    pthread_mutex_unlock(&lock);
  }
  return result;
}

static uint32_t current_device(void) {
  CUdevice device = 0;
  NEXT(cuCtxGetDevice)(&device);
  return device;
}

#define COMMON(record_kind, correlation)                                     \
  .kind = CUPTI_ACTIVITY_KIND_##record_kind, .correlationId = (correlation), \
  .streamId = STREAM_ID, .deviceId = current_device()

static CUresult run(const CUDA_KERNEL_NODE_PARAMS *p, CUstream stream, uint32_t correlation,
                    uint64_t node) {
  const char *name = ""; // the driver's, which outlives the record
  NEXT(cuFuncGetName)(&name, p->func);
  Pending *work = begin((Pending){.kernel = {COMMON(CONCURRENT_KERNEL, correlation), .name = name,
                                             .graphNodeId = node}},
                        stream);
  return end(work, stream,
             NEXT(cuLaunchKernel)(p->func, p->gridDimX, p->gridDimY, p->gridDimZ, p->blockDimX,
                                  p->blockDimY, p->blockDimZ, p->sharedMemBytes, stream,
                                  p->kernelParams, p->extra));
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra) {
  return run(&(CUDA_KERNEL_NODE_PARAMS){f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY,
                                        blockDimZ, sharedMemBytes, kernelParams, extra},
             hStream, announce(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel), 0);
}

// The driver's private way to launch, which no shim sees.
CUresult double_launch(const CUDA_KERNEL_NODE_PARAMS *launch) {
  return run(launch, NULL, announce(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel), 0);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream) {
  uint32_t correlation = announce(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2);
  Pending *work =
      begin((Pending){.copy = {COMMON(MEMCPY, correlation), .bytes = ByteCount}}, hStream);
  return end(work, hStream, NEXT(cuMemcpyHtoDAsync_v2)(dstDevice, srcHost, ByteCount, hStream));
}

CUresult cuMemcpyPeer(CUdeviceptr dstDevice, CUcontext dstContext, CUdeviceptr srcDevice,
                      CUcontext srcContext, size_t ByteCount) {
  uint32_t correlation = announce(CUPTI_DRIVER_TRACE_CBID_cuMemcpyPeer);
  Pending *work =
      begin((Pending){.peer = {COMMON(MEMCPY2, correlation), .bytes = ByteCount}}, NULL);
  return end(work, NULL,
             NEXT(cuMemcpyPeer)(dstDevice, dstContext, srcDevice, srcContext, ByteCount));
}

CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N) {
  uint32_t correlation = announce(CUPTI_DRIVER_TRACE_CBID_cuMemsetD8_v2);
  Pending *work = begin((Pending){.fill = {COMMON(MEMSET, correlation), .bytes = N}}, NULL);
  return end(work, NULL, NEXT(cuMemsetD8_v2)(dstDevice, uc, N));
}

// As in the driver, what runs is a copy of the graph, whose nodes have ids of their own.
CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags) {
  CUgraphNode originals[MOST_NODES];
  CUgraph copy;
  executable.count = MOST_NODES;
  NEXT(cuGraphClone)(&copy, hGraph);
  NEXT(cuGraphGetNodes)(hGraph, originals, &executable.count);
  for (size_t i = 0; i < executable.count; i++) {
    NEXT(cuGraphNodeFindInClone)(&executable.nodes[i], originals[i], copy);
    CUpti_GraphData graph = {copy, hGraph, executable.nodes[i], originals[i]};
    if (listener && clones_heard)
      listener(NULL, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
               &(CUpti_ResourceData){.resourceDescriptor = &graph});
  }
  return NEXT(cuGraphInstantiateWithFlags)(phGraphExec, hGraph, flags);
}

CUresult cuGraphLaunch(UNUSED CUgraphExec hGraphExec, CUstream hStream) {
  uint32_t correlation = announce(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch);
  for (size_t i = 0; i < executable.count; i++) {
    CUDA_KERNEL_NODE_PARAMS node;
    NEXT(cuGraphKernelNodeGetParams_v2)(executable.nodes[i], &node);
    run(&node, hStream, correlation, ~(uintptr_t)executable.nodes[i]);
  }
  return CUDA_SUCCESS;
}

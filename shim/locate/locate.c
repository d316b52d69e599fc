#include "shim/locate/locate.h"

#include "shim/cupti/cupti.h"
#include "shim/handles/capture.h"
#include "shim/handles/devices.h"
#include "shim/locate/markers.h"
#include "shim/lookup/driver.h"
#include "shim/session/session.h"
#include "shim/session/settings.h"
#include "trace/result.h"

#include <pthread.h>

#define SPIN_NS 50000ULL
#define LONGEST_NAP_NS 1000000ULL
#define PATIENCE_NS 10000000000ULL

static pthread_mutex_t fault_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool faulted_outside_contexts;
// A forked child has its parent's markers, in whatever state they were, and no use for them.
static bool in_child_of_user;

void locate_forget_parent(void) {
  fault_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  in_child_of_user |= devices_ready;
}

void locate_context_made(Context *context) {
  if (settings()->locate == LOCATE_MARKERS && !in_child_of_user)
    markers_set_up(context);
}

Vigil locate_begin(Draft *draft, Stream *stream, bool waits) {
  Locate method = settings()->locate;
  if (method == LOCATE_WINDOW || !stream || stream->unwatched || in_child_of_user)
    return (Vigil){0};
  if (method == LOCATE_SYNC)
    return (Vigil){waits ? NULL : stream};
  Marker *marker = marker_lock(stream);
  if (!marker)
    return (Vigil){0};
  draft->time_ns = record_clock();
  return (Vigil){stream, marker};
}

// Polls, since a kernel may be waiting for something that this thread has yet to do.
static CUresult await(const Stream *stream) {
  uint64_t start = record_clock(), waited = 0;
  CUresult result;
  while ((result = DRIVER(stream_query, (CUstream)stream->handle)) == CUDA_ERROR_NOT_READY &&
         waited < PATIENCE_NS) {
    waited = record_clock() - start;
    uint64_t nap = waited / 8 < LONGEST_NAP_NS ? waited / 8 : LONGEST_NAP_NS;
    if (waited > SPIN_NS)
      nanosleep(&(struct timespec){.tv_nsec = nap}, NULL);
  }
  return result;
}

static uint64_t watch_by_waiting(Stream *stream) {
  int mode = capture_relax();
  CUresult result = await(stream);
  capture_restore(mode);
  if (result == CUDA_ERROR_NOT_READY) {
    stream->unwatched = true;
    session_notice("--locate sync gave up on a stream whose launch ran for more than 10 s", false);
  }
  if (result == CUDA_SUCCESS)
    return WATCH_COMPLETED;
  return result_is_sticky(result) ? result : WATCH_NONE;
}

uint64_t locate_watch(const Vigil *vigil) {
  if (vigil->marker)
    return marker_write(vigil->marker, vigil->stream) ? WATCH_MARKED : WATCH_NONE;
  return vigil->stream ? watch_by_waiting(vigil->stream) : WATCH_NONE;
}

void locate_end(Vigil *vigil) {
  if (vigil->marker)
    marker_unlock(vigil->marker);
  *vigil = (Vigil){0};
}

bool locate_fault(Context *context) {
  atomic_bool *faulted = context ? &context->faulted : &faulted_outside_contexts;
  if (*faulted)
    return false;
  pthread_mutex_lock(&fault_lock);
  bool first = !*faulted;
  if (first && !in_child_of_user) {
    markers_journal();
    cupti_journal();
  }
  *faulted = true;
  pthread_mutex_unlock(&fault_lock);
  return first;
}

#include "analyzer/model/stream.h"

#include "analyzer/model/history.h"
#include "analyzer/model/work.h"

#include <cuda.h>
#include <stdlib.h>

// A driver's own queue holds about a thousand launches, so one that leaves the window is done.
enum {
  MAX_WINDOW = 8192,
  MIN_WINDOW = 16,
  MAX_WINDOW_BYTES = 16 << 20,
  MAX_BUSY = 1024,
  MAX_STREAMS = 65536,
};

void stream_release(Stream *stream) {
  if (!stream || --stream->references)
    return;
  stream_release(stream->legacy);
  clock_release(stream->after);
  sightings_clear(&stream->sightings);
  free(stream);
}

static void drop_oldest(Streams *streams, Stream *stream, bool succeeded) {
  Work *launch = stream->oldest;
  stream->oldest = launch->next;
  if (stream->oldest)
    work_prefetch(stream->oldest, launch->bytes);
  else
    stream->newest = NULL;
  stream->launch_count--;
  streams->window_bytes -= launch->bytes;
  if (succeeded)
    history_add(launch);
  work_release(launch);
}

// Gives up on learning how the stream's work ends. Streams hold each other through their clocks,
// so this is also what lets them be freed.
static void abandon(Streams *streams, Stream *stream) {
  while (stream->oldest)
    drop_oldest(streams, stream, false);
  stream->awaited = stream->serial;
  clock_release(stream->after);
  stream->after = NULL;
}

static void drop_idle(Streams *streams) {
  size_t kept = 0;
  ARRAY_EACH (busy, streams->busy) {
    Stream *stream = *busy;
    if (stream->awaited < stream->serial || stream->oldest) {
      streams->busy.items[kept++] = stream;
      continue;
    }
    stream->is_busy = false;
    abandon(streams, stream);
    stream_release(stream);
  }
  streams->busy.count = kept;
}

static void make_busy(Streams *streams, Stream *stream) {
  if (streams->busy.count >= MAX_BUSY) {
    drop_idle(streams);
    for (size_t i = 0; i + MAX_BUSY / 2 < streams->busy.count; i++)
      abandon(streams, streams->busy.items[i]);
    drop_idle(streams);
  }
  stream->is_busy = true;
  ARRAY_PUSH(streams->busy, stream_hold(stream));
}

// The two default streams have one handle for all contexts and threads.
static uint64_t key_of(uint64_t handle, uint64_t context, uint32_t tid) {
  if (handle > STREAM_PER_THREAD)
    return handle;
  return table_scramble(table_scramble(context + 1) + (handle == STREAM_PER_THREAD ? tid : 0));
}

Stream *streams_find(const Streams *streams, const Event *event) {
  const Call *call = &event->call;
  return table_get(&streams->by_key, key_of(call->stream, call->context, call->tid));
}

// Work that is still queued on it goes on, so it stays among the busy.
static void remove_stream(Streams *streams, Stream *stream) {
  if (!stream)
    return;
  table_remove(&streams->by_key, stream->key);
  stream_release(stream);
}

// Removes the streams of a context or, for context 0, the idle ones that the program did not make.
static void remove_streams(Streams *streams, uint64_t context) {
  ARRAY(Stream *) chosen = {0};
  size_t position = 0;
  for (Stream *stream; (stream = table_next(&streams->by_key, &position));)
    if (context ? stream->context == context
                : !stream->made.event && !stream->is_legacy && !stream->is_busy)
      ARRAY_PUSH(chosen, stream);
  ARRAY_EACH (stream, chosen)
    remove_stream(streams, *stream);
  free(chosen.items);
}

static Stream *obtain(Streams *streams, const Call *call, uint64_t handle) {
  uint64_t key = key_of(handle, call->context, call->tid);
  Stream *stream = table_get(&streams->by_key, key);
  if (stream)
    return stream;
  // Nothing says when a thread, and so its default stream, ends.
  if (++streams->made_count % MAX_STREAMS == 0)
    remove_streams(streams, 0);
  stream = memory_new(sizeof *stream);
  *stream = (Stream){.references = 1,
                     .number = streams->made_count,
                     .key = key,
                     .context = call->context,
                     .device = call->device,
                     .flags_known = handle <= STREAM_PER_THREAD,
                     .is_legacy = handle <= STREAM_LEGACY};
  if (handle == STREAM_PER_THREAD)
    stream->legacy = stream_hold(obtain(streams, call, STREAM_LEGACY));
  stream_release(table_put(&streams->by_key, key, stream));
  return stream;
}

static void create_stream(Streams *streams, const Event *event) {
  if (event->call.stream <= STREAM_PER_THREAD)
    return;
  remove_stream(streams, streams_find(streams, event));
  Stream *legacy = stream_hold(obtain(streams, &event->call, STREAM_LEGACY));
  Stream *stream = obtain(streams, &event->call, event->call.stream);
  stream->made = mark_of(event);
  stream->flags_known = true;
  if (event_value(event, STREAM_FLAGS) & CU_STREAM_NON_BLOCKING || stream == legacy)
    stream_release(legacy);
  else
    stream->legacy = legacy;
}

static void follow(Stream *stream, const Stream *other) {
  if (other->awaited < other->serial)
    clock_advance(&stream->after, (Tick){(Stream *)other, other->serial}, other->after);
}

// The legacy stream waits for its context's blocking streams, and they wait for it.
static void obey_legacy_rules(Streams *streams, Stream *stream) {
  if (stream->others_pending) {
    stream->others_pending = false;
    ARRAY_EACH (other, streams->busy)
      if ((*other)->legacy == stream)
        follow(stream, *other);
  } else if (stream->legacy) {
    stream->legacy->others_pending = true;
    if (stream->legacy_seen < stream->legacy->serial)
      follow(stream, stream->legacy);
    stream->legacy_seen = stream->legacy->serial;
  }
}

static void excuse(Stream *stream) {
  stream->signalled = stream->serial;
  for (size_t i = 0; stream->after && i < stream->after->count; i++) {
    Tick tick = stream->after->ticks[i];
    if (tick.serial > tick.stream->signalled)
      tick.stream->signalled = tick.serial;
  }
}

// An allocation or a free may put nothing on the GPU, so its end does not prove that what the
// legacy rules order before it has run. The program may still rely on that order.
static void excuse_by_legacy_rules(Streams *streams, Stream *stream) {
  if (stream->legacy)
    excuse(stream->legacy);
  else if (stream->others_pending)
    ARRAY_EACH (other, streams->busy)
      if ((*other)->legacy == stream)
        excuse(*other);
}

Tick streams_enqueue(Streams *streams, const Event *event) {
  Stream *stream = obtain(streams, &event->call, event->call.stream);
  if (!stream->is_busy)
    make_busy(streams, stream);
  if (event->call.operation == OP_ALLOCATE || event->call.operation == OP_FREE)
    excuse_by_legacy_rules(streams, stream);
  else
    obey_legacy_rules(streams, stream);
  return (Tick){stream, ++stream->serial};
}

void streams_watch(Streams *streams, Work *launch) {
  Stream *stream = launch->tick.stream;
  launch->references++;
  launch->after = clock_hold(stream->after);
  *(stream->newest ? &stream->newest->next : &stream->oldest) = launch;
  stream->newest = launch;
  stream->launch_count++;
  streams->window_bytes += launch->bytes;
  while (stream->launch_count > MAX_WINDOW ||
         (stream->launch_count > MIN_WINDOW && streams->window_bytes > MAX_WINDOW_BYTES)) {
    stream->overflowed = stream->oldest->tick.serial;
    drop_oldest(streams, stream, true);
  }
}

static void finish_one(Streams *streams, Tick tick) {
  Stream *stream = tick.stream;
  if (tick.serial <= stream->finished)
    return;
  stream->finished = tick.serial;
  streams->completions++;
  while (stream->oldest && stream->oldest->tick.serial <= tick.serial)
    drop_oldest(streams, stream, true);
}

// A fault ends its own context's work, and that may let another context's wait for it go on. So
// across contexts a wait shows only that the work is over, and not that it succeeded.
void streams_finish(Streams *streams, Tick tick, const Clock *after) {
  // The clock may belong to a launch that this frees, so its own stream comes last.
  for (size_t i = 0; after && i < after->count; i++) {
    Tick earlier = after->ticks[i];
    if (earlier.stream->context == tick.stream->context && earlier.stream != tick.stream)
      finish_one(streams, earlier);
  }
  finish_one(streams, tick);
}

static bool is_surely_before(const Work *launch, const Event *event) {
  return work_precedes(launch, event->call.tid, event->time_ns);
}

static StreamPoint point_at_entry(Stream *stream, const Event *event) {
  StreamPoint point = {{stream, stream->serial}, stream->after, stream->serial, true};
  if (!stream->newest || is_surely_before(stream->newest, event))
    return point;
  const Work *doubtful = stream->oldest;
  for (const Work *launch = stream->oldest; launch; launch = launch->next)
    if (is_surely_before(launch, event))
      doubtful = launch->next;
  if (doubtful)
    point.sure = doubtful->tick.serial - 1;
  point.whole = !doubtful;
  while (doubtful && doubtful->site.time_ns <= event->time_ns)
    doubtful = doubtful->next;
  if (doubtful)
    point = (StreamPoint){{stream, doubtful->tick.serial - 1}, doubtful->after, point.sure, false};
  return point;
}

static void note_awaited(Tick tick) {
  if (tick.serial > tick.stream->awaited)
    tick.stream->awaited = tick.serial;
}

static void await_point(Streams *streams, StreamPoint point) {
  note_awaited(point.tick);
  for (size_t i = 0; point.after && i < point.after->count; i++)
    note_awaited(point.after->ticks[i]);
  streams_finish(streams, (Tick){point.tick.stream, point.sure}, point.whole ? point.after : NULL);
}

static void await_stream(Streams *streams, Stream *stream, const Event *event) {
  await_point(streams, point_at_entry(stream, event));
}

// Waiting for the legacy stream also waits for the blocking ones.
static void wait_stream(Streams *streams, const Event *event) {
  Stream *stream = obtain(streams, &event->call, event->call.stream);
  await_stream(streams, stream, event);
  if (!stream->is_legacy)
    return;
  ARRAY_EACH (other, streams->busy)
    if ((*other)->legacy == stream)
      await_stream(streams, *other, event);
  drop_idle(streams);
}

static void wait_context(Streams *streams, const Event *event) {
  ARRAY_EACH (stream, streams->busy)
    if ((*stream)->context == event->call.context)
      await_stream(streams, *stream, event);
  drop_idle(streams);
}

static void forget_record(CudaEvent *record) {
  stream_release(record->point.tick.stream);
  clock_release(record->point.after);
  record->point = (StreamPoint){0};
}

static void cuda_event_free(void *value) {
  if (value)
    forget_record(value);
  free(value);
}

static void create_event(Streams *streams, const Event *event) {
  CudaEvent *made = memory_new(sizeof *made);
  *made = (CudaEvent){
      .context = event->call.context, .device = event->call.device, .made = mark_of(event)};
  cuda_event_free(table_put(&streams->events, event_value(event, EVENT_HANDLE), made));
}

static void record_event(Streams *streams, const Event *event) {
  CudaEvent *record =
      table_obtain(&streams->events, event_value(event, EVENT_HANDLE), sizeof *record);
  forget_record(record);
  record->unseen = event->call.flags & CALL_DEFERRED;
  if (record->unseen)
    return;
  Stream *stream = streams_enqueue(streams, event).stream;
  record->point = point_at_entry(stream_hold(stream), event);
  clock_hold(record->point.after);
  record->tid = event->call.tid;
  record->recorded_ns = event->time_ns;
}

// NULL when there is nothing to wait for, or when that is not known.
static const CudaEvent *awaited_record(Streams *streams, const Event *event) {
  const CudaEvent *record = table_get(&streams->events, event_value(event, EVENT_HANDLE));
  bool overtaken = record && record->tid != event->call.tid && record->recorded_ns > event->time_ns;
  if (!record || record->unseen || overtaken) {
    streams->order_unseen = true;
    return NULL;
  }
  return record->point.tick.stream ? record : NULL;
}

static void stream_waits(Streams *streams, const Event *event) {
  Stream *stream = streams_enqueue(streams, event).stream;
  const CudaEvent *record = awaited_record(streams, event);
  if (record && record->point.tick.stream != stream)
    clock_advance(&stream->after, record->point.tick, record->point.after);
}

static void wait_event(Streams *streams, const Event *event) {
  const CudaEvent *record = awaited_record(streams, event);
  if (record)
    await_point(streams, record->point);
}

static void destroy_context(Streams *streams, const Event *event) {
  if (!event_value(event, CONTEXT_CHANGED) || !event->call.context)
    return;
  ARRAY_EACH (stream, streams->busy)
    if ((*stream)->context == event->call.context) {
      abandon(streams, *stream);
      (*stream)->is_gone = true;
    }
  drop_idle(streams);
  remove_streams(streams, event->call.context);
  streams->untraced_running = 0;
}

static void read_marker(Streams *streams, const Event *event) {
  Stream *stream = streams_find(streams, event);
  // A stream that the program destroyed may still have had work.
  ARRAY_EACH (busy, streams->busy)
    if (!stream && (*busy)->key == event->call.stream && !(*busy)->has_marker)
      stream = *busy;
  if (!stream)
    return;
  stream->has_marker = true;
  stream->unfinished_marks = event_value(event, MARKER_UNFINISHED);
}

static void see_work(Streams *streams, const Event *event) {
  if (event_value(event, GPU_ORIGIN) == GPU_FROM_UNTRACED) {
    if (event_value(event, GPU_STATE) != GPU_ENDED && !streams->untraced_running)
      streams->untraced_running = event->call.kernel;
    return;
  }
  // A handle may have been destroyed and used again since the call.
  Stream *stream = streams_find(streams, event);
  if (stream && event_value(event, GPU_CALL) > stream->made.event)
    sightings_add(&stream->sightings, event);
}

static void destroy_stream(Streams *streams, const Event *event) {
  if (event->call.stream > STREAM_PER_THREAD)
    remove_stream(streams, streams_find(streams, event));
}

static void destroy_event(Streams *streams, const Event *event) {
  cuda_event_free(table_remove(&streams->events, event_value(event, EVENT_HANDLE)));
}

static void other_work(Streams *streams, const Event *event) {
  Tick tick = streams_enqueue(streams, event);
  tick.stream->signalled = tick.serial;
}

static void blocking_call(Streams *streams, const Event *event) {
  if (event->call.flags & CALL_BLOCKING)
    await_stream(streams, obtain(streams, &event->call, event->call.stream), event);
}

static void (*const HANDLERS[OP_COUNT])(Streams *, const Event *) = {
    [OP_CONTEXT_DESTROY] = destroy_context,
    [OP_COPY] = blocking_call,
    [OP_MEMSET] = blocking_call,
    [OP_STREAM_CREATE] = create_stream,
    [OP_STREAM_DESTROY] = destroy_stream,
    [OP_STREAM_WORK] = other_work,
    [OP_STREAM_WAIT] = stream_waits,
    [OP_EVENT_CREATE] = create_event,
    [OP_EVENT_DESTROY] = destroy_event,
    [OP_EVENT_RECORD] = record_event,
    [OP_WAIT_CONTEXT] = wait_context,
    [OP_WAIT_STREAM] = wait_stream,
    [OP_WAIT_EVENT] = wait_event,
    [OP_MARKER] = read_marker,
    [OP_GPU_WORK] = see_work,
};

void streams_apply(Streams *streams, const Event *event) {
  Operation operation = event->call.operation;
  bool runs = !(event->call.flags & CALL_DEFERRED) || operation == OP_EVENT_RECORD;
  if (runs && HANDLERS[operation])
    HANDLERS[operation](streams, event);
}

static void release_value(void *stream) {
  stream_release(stream);
}

void streams_clear(Streams *streams) {
  ARRAY_EACH (stream, streams->busy)
    abandon(streams, *stream);
  drop_idle(streams);
  free(streams->busy.items);
  table_clear(&streams->by_key, release_value);
  table_clear(&streams->events, cuda_event_free);
  *streams = (Streams){.made_count = streams->made_count};
}

bool stream_follows(const Stream *stream, Tick earlier) {
  return earlier.stream == stream || earlier.serial <= earlier.stream->awaited ||
         clock_covers(stream->after, earlier);
}

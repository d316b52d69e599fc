// Runs one warp: chooses among its strands, executes their instructions, and keeps their frames.
#include "sim/ptx/machine.h"

#include <string.h>

enum {
  SLICE_INSTRUCTIONS = 2048,
  // A loop that polls this often is taken to be waiting. A contended compare-and-swap loop, which
  // serves one lane each time round, stays below it.
  SPIN_POLLS = 40,
};

static void reserve_local(Warp *warp, uint32_t bytes) {
  if (bytes <= warp->local_stride)
    return;
  uint32_t stride = align_up(bytes + warp->local_stride, CACHE_LINE);
  char *local = ptx_run_allocate(warp->run, (size_t)stride * WARP_SIZE);
  for (size_t lane = 0; lane < WARP_SIZE && warp->local; lane++)
    memcpy(local + lane * stride, warp->local + lane * warp->local_stride, warp->local_stride);
  warp->local = local;
  warp->local_stride = stride;
}

Frame *ptx_frame_enter(Warp *warp, const Function *function, Frame *caller, const Instruction *call,
                       Lanes lanes) {
  uint32_t local_start = caller ? align_up(caller->local_end, function->local_alignment) : 0;
  uint32_t local_end = local_start + function->local_bytes;
  if (caller && (caller->depth == MAX_CALL_DEPTH || local_end > MAX_LOCAL_BYTES))
    ptx_fault(warp, call, first_lane(lanes), PTX_LAUNCH_FAILED,
              "the stack overflows in a call of %.*s", MAX_QUOTED, function->routine->shown.name);
  reserve_local(warp, local_end);
  Frame **spare = &warp->run->spare_frames[function->index];
  Frame *frame = *spare;
  if (frame)
    *spare = frame->caller;
  else
    frame = ptx_run_allocate(warp->run, sizeof *frame + function->register_bytes);
  *frame = (Frame){caller,      call,     function, lanes, caller ? caller->depth + 1 : 0,
                   local_start, local_end};
  return frame;
}

void ptx_frame_leave(Warp *warp, Frame *frame, Lanes lanes) {
  frame->lanes &= ~lanes;
  if (frame->lanes)
    return;
  Frame **spare = &warp->run->spare_frames[frame->function->index];
  frame->caller = *spare;
  *spare = frame;
}

void ptx_warp_start(Warp *warp, Lanes lanes) {
  const Function *kernel = warp->run->program->functions.items[0];
  warp->live = lanes;
  warp->polls = 0;
  warp->strand_count = 1;
  warp->strands[0] =
      (Strand){ptx_frame_enter(warp, kernel, NULL, NULL, lanes), kernel->code, lanes};
}

Strand *ptx_strand_split(Warp *warp, Strand *strand, Lanes lanes) {
  if (lanes != strand->lanes) {
    strand->lanes &= ~lanes;
    warp->strands[warp->strand_count] = *strand;
    strand = &warp->strands[warp->strand_count++];
    strand->lanes = lanes;
  }
  strand->state = STRAND_READY;
  return strand;
}

// Strands in different frames are compared by their calls in the frame that they share.
static bool is_earlier(const Strand *one, const Strand *other) {
  const Frame *frames[] = {one->frame, other->frame};
  const Instruction *places[] = {one->next, other->next};
  while (frames[0] != frames[1]) {
    size_t deeper = frames[1]->depth > frames[0]->depth;
    places[deeper] = frames[deeper]->call;
    frames[deeper] = frames[deeper]->caller;
  }
  return places[0] < places[1];
}

static Strand *earliest_ready(Warp *warp) {
  Strand *earliest = NULL;
  for (Strand *strand = warp->strands; strand < warp->strands + warp->strand_count; strand++)
    if (strand->state == STRAND_READY && (!earliest || is_earlier(strand, earliest)))
      earliest = strand;
  return earliest;
}

// Returns the strand to run, or NULL if all are waiting. `join` is where it would meet the next.
static Strand *choose_strand(Warp *warp, const Instruction **join) {
  for (unsigned index = warp->strand_count; index--;)
    if (!warp->strands[index].lanes)
      warp->strands[index] = warp->strands[--warp->strand_count];
  Strand *chosen = earliest_ready(warp);
  if (!chosen) {
    for (unsigned index = 0; index < warp->strand_count; index++)
      if (warp->strands[index].state == STRAND_DEFERRED)
        warp->strands[index].state = STRAND_READY;
    chosen = earliest_ready(warp);
  }
  if (!chosen)
    return NULL;
  // With the chosen one in front, dropping those that it absorbs cannot move it.
  Strand front = *chosen;
  *chosen = warp->strands[0];
  *join = NULL;
  for (unsigned index = warp->strand_count - 1; index > 0; index--) {
    Strand *other = &warp->strands[index];
    if (other->state > STRAND_DEFERRED || other->frame != front.frame)
      continue;
    if (other->next == front.next) {
      front.lanes |= other->lanes;
      *other = warp->strands[--warp->strand_count];
    } else if (other->next > front.next && (!*join || other->next < *join)) {
      *join = other->next;
    }
  }
  warp->strands[0] = front;
  return warp->strands;
}

// Runs until the strand must be chosen anew, or the run's work reaches `until`.
static void run_strand(Warp *warp, Strand *strand, const Instruction *join, uint64_t until) {
  PtxRun *run = warp->run;
  char *registers = strand->frame->registers;
  const Lanes lanes = strand->lanes;
  const Instruction *at = strand->next, *counted = at;
  while (!join || at != join) {
    Lanes active = lanes & (*(const Lanes *)(registers + at->guard) ^ at->guard_flip);
    if (__builtin_expect(at->flow == FLOW_ONWARD || !active, 1)) {
      if (active)
        at->execute(warp, at, registers, active);
      at++;
      continue;
    }
    run->work += at + 1 - counted;
    strand->next = at + 1;
    if (at->flow == FLOW_CONTROL) {
      at->execute(warp, at, registers, lanes);
      return;
    }
    Strand *taken = ptx_strand_split(warp, strand, active);
    taken->next = at + at->offset;
    if (at->offset <= 0 && warp->polls >= SPIN_POLLS) {
      taken->state = STRAND_DEFERRED;
      warp->polls = 0;
      warp->block->spun = true;
      run->work += SLICE_INSTRUCTIONS;
      return;
    }
    if (taken != strand || run->work >= until || (join && taken->next > join))
      return;
    at = counted = taken->next;
  }
  run->work += at - counted;
  strand->next = at;
}

bool ptx_warp_run(Warp *warp) {
  uint64_t until = warp->run->work + SLICE_INSTRUCTIONS;
  bool ran = false;
  const Instruction *join;
  while (warp->run->work < until && (warp->current = choose_strand(warp, &join))) {
    run_strand(warp, warp->current, join, until);
    ran = true;
  }
  return ran;
}

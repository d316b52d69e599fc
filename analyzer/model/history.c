#include "analyzer/model/history.h"

#include "analyzer/model/stream.h"

History *history_new(const Kernel *kernel) {
  size_t count = kernel->parameter_count < MAX_TRAITS - TRAIT_PARAMETERS
                     ? TRAIT_PARAMETERS + kernel->parameter_count
                     : MAX_TRAITS;
  History *history = memory_new(sizeof *history + count * sizeof *history->ranges);
  history->kernel = kernel;
  history->trait_count = count;
  for (size_t i = 0; i < count; i++)
    history->ranges[i].low = UINT64_MAX;
  return history;
}

void traits_of(const Work *launch, Traits *traits) {
  const History *history = launch->history;
  traits->count = history->trait_count;
  for (size_t i = 0; i < TRAIT_PARAMETERS; i++) {
    traits->values[i] = work_value(launch, i);
    traits->operands[i] = NULL;
  }
  // The pointers come in the order of their parameters.
  const Operand *operand = launch->operands, *end = operand + launch->operand_count;
  size_t scalar = LAUNCH_SCALARS;
  for (size_t i = TRAIT_PARAMETERS; i < traits->count; i++) {
    size_t argument = i - TRAIT_PARAMETERS;
    while (operand < end &&
           (operand->pointer.argument < argument || !operand_is_parameter(operand)))
      operand++;
    bool is_pointer = operand < end && operand->pointer.argument == argument;
    traits->operands[i] = is_pointer ? operand : NULL;
    if (is_pointer)
      traits->values[i] = operand_size(operand);
    else if (history->kernel->parameters[argument].size <= sizeof(uint64_t))
      traits->values[i] = work_value(launch, scalar++);
    else
      traits->values[i] = 0;
  }
}

static uint64_t place_bit(const Operand *operand) {
  uint64_t place = (uint64_t)operand->pointer.argument << 16 | operand->pointer.offset;
  return 1ULL << table_scramble(place) % 64;
}

bool history_excuses(const History *history, const Operand *operand) {
  return history->harmless & place_bit(operand);
}

static void add_kernel(History *history, const Work *launch) {
  Traits traits;
  traits_of(launch, &traits);
  history->succeeded++;
  for (size_t i = 0; i < traits.count; i++) {
    TraitRange *range = &history->ranges[i];
    range->low = traits.values[i] < range->low ? traits.values[i] : range->low;
    range->high = traits.values[i] > range->high ? traits.values[i] : range->high;
    const Operand *operand = traits.operands[i];
    if (!operand)
      continue;
    range->address_bits |= operand->pointer.address;
    if (operand->addresses)
      operand->addresses->harmless_to = launch->kernel;
  }
  for (size_t i = 0; launch->has_odd_pointer && i < launch->operand_count; i++) {
    const Operand *operand = &launch->operands[i];
    if (operand->pointer.flags & POINTER_UNREACHABLE || operand->pointer.kind == POINTER_FREED)
      history->harmless |= place_bit(operand);
  }
}

void history_add(const Work *launch) {
  for (size_t i = 0; i < work_part_count(launch); i++) {
    const Work *part = work_part(launch, i);
    if (part->history)
      add_kernel(part->history, part);
  }
}

History *history_before(const Work *launch, const Work *work) {
  const History *known = work->history;
  History *history = memory_copy(known, sizeof *known + known->trait_count * sizeof *known->ranges);
  for (const Work *ahead = launch->tick.stream->oldest; ahead != launch; ahead = ahead->next)
    for (size_t i = 0; i < work_part_count(ahead); i++)
      if (work_part(ahead, i)->history == known)
        add_kernel(history, work_part(ahead, i));
  return history;
}

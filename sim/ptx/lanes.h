// Reads and writes operands, a lane at a time or for a set of lanes.
#pragma once

#include "sim/ptx/program.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

// Visits the lanes of a set in rising order.
#define EACH_LANE(lane, set)                                                                    \
  for (Lanes lane##_left = (set), (lane); lane##_left && ((lane) = first_lane(lane##_left), 1); \
       lane##_left &= lane##_left - 1)

// Visits all 32 lanes, in a loop meant for the vectoriser. A result may be one of the sources, but
// no lane touches another's element.
#ifdef __clang__
#define ALL_32(lane) for (unsigned(lane) = 0; (lane) < WARP_SIZE; (lane)++)
#else
#define ALL_32(lane) _Pragma("GCC ivdep") for (unsigned lane = 0; lane < WARP_SIZE; lane++)
#endif

// 1 << lane, as a table, since not every vector unit can shift each element by its own amount.
#define FOUR_BITS(first) 1U << (first), 2U << (first), 4U << (first), 8U << (first)
static const Lanes lane_bits[WARP_SIZE] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),
                                           FOUR_BITS(12), FOUR_BITS(16), FOUR_BITS(20),
                                           FOUR_BITS(24), FOUR_BITS(28)};

static const uint64_t lane_numbers[WARP_SIZE] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                                 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                                 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};

ALWAYS_INLINE unsigned first_lane(Lanes lanes) {
  return __builtin_ctz(lanes);
}

// `chosen` if the lane is in the set, else `other`, with no branch.
#define LANE_PICK(set, lane, chosen, other) \
  ((other) ^ (((other) ^ (chosen)) & -(__typeof__(other))(((set)&lane_bits[lane]) != 0)))

ALWAYS_INLINE void *operand_data(const Operand *operand, const char *registers) {
  return (void *)(((uintptr_t)registers & (uintptr_t)(intptr_t)operand->in_frame) + operand->place);
}

ALWAYS_INLINE Lanes predicate_read(const Operand *operand, const char *registers) {
  return *(const Lanes *)operand_data(operand, registers);
}

ALWAYS_INLINE void predicate_write(const Operand *operand, char *registers, Lanes lanes,
                                   Lanes truths) {
  Lanes *predicate = operand_data(operand, registers);
  *predicate = (*predicate & ~lanes) | (truths & lanes);
}

// The value is extended to 64 bits as the operand's type demands. An absent operand reads as 0.
ALWAYS_INLINE uint64_t lane_read(const Operand *operand, const char *registers, unsigned lane) {
  const void *data = operand_data(operand, registers);
  if (operand->storage == STORAGE_NARROW)
    return extend(((const uint32_t *)data)[lane], operand->bits, operand->is_signed);
  if (operand->storage == STORAGE_WIDE)
    return extend(((const uint64_t *)data)[lane], operand->bits, operand->is_signed);
  return operand->storage == STORAGE_PREDICATE && predicate_read(operand, registers) >> lane & 1;
}

// Writing to an absent operand does nothing.
ALWAYS_INLINE void lane_write(const Operand *operand, char *registers, unsigned lane,
                              uint64_t value) {
  void *data = operand_data(operand, registers);
  value = extend(value, operand->bits, operand->is_signed);
  if (operand->storage == STORAGE_NARROW)
    ((uint32_t *)data)[lane] = value;
  else if (operand->storage == STORAGE_WIDE)
    ((uint64_t *)data)[lane] = value;
  else if (operand->storage == STORAGE_PREDICATE)
    predicate_write(operand, registers, lane_bits[lane], -(Lanes)(value & 1));
}

// Writes one value, as it is, to a set of lanes.
ALWAYS_INLINE void lanes_fill(const Operand *operand, char *registers, Lanes lanes,
                              uint64_t value) {
  uint32_t *narrow = operand_data(operand, registers);
  uint64_t *wide = operand_data(operand, registers);
  if (operand->storage == STORAGE_NARROW) {
    ALL_32 (lane)
      narrow[lane] = LANE_PICK(lanes, lane, (uint32_t)value, narrow[lane]);
  } else if (operand->storage == STORAGE_WIDE) {
    ALL_32 (lane)
      wide[lane] = LANE_PICK(lanes, lane, value, wide[lane]);
  } else if (operand->storage == STORAGE_PREDICATE) {
    predicate_write(operand, registers, lanes, -(Lanes)(value & 1));
  }
}

// Copies a set of lanes between arrays whose elements have 4 or 8 bytes.
ALWAYS_INLINE void lanes_blend(void *to, const void *from, size_t size, Lanes lanes) {
  if (size == sizeof(uint32_t)) {
    ALL_32 (lane)
      ((uint32_t *)to)[lane] =
          LANE_PICK(lanes, lane, ((const uint32_t *)from)[lane], ((uint32_t *)to)[lane]);
  } else {
    ALL_32 (lane)
      ((uint64_t *)to)[lane] =
          LANE_PICK(lanes, lane, ((const uint64_t *)from)[lane], ((uint64_t *)to)[lane]);
  }
}

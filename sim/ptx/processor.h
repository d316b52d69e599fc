// All that depends on the processor. A hot handler is compiled twice, once for any processor and
// once for the vector extensions, and the decoder picks one.
#pragma once

#include "sim/ptx/lanes.h"
#include "sim/ptx/real.h"

typedef enum {
  TIER_GENERAL,  // every instruction goes lane by lane
  TIER_PORTABLE, // common ones work on whole registers
  TIER_VECTOR,   // and use AVX2, FMA and F16C
} Tier;

// The best that the processor has. Kernels decoded after ptx_limit_tier use no more than that,
// which lets tests hold the tiers against each other.
Tier ptx_tier(void);
void ptx_limit_tier(Tier most);

// Defines a handler. Its body also sees the constant `vector`, which tells the two copies apart.
#define HOT_BODY(name)                                                              \
  ALWAYS_INLINE void name##_body(UNUSED Warp *warp, const Instruction *instruction, \
                                 char *registers, Lanes lanes, UNUSED bool vector)
#define HOT_HANDLER(name)                                    \
  HOT_BODY(name);                                            \
  static HANDLER(name##_portable) {                          \
    name##_body(warp, instruction, registers, lanes, false); \
  }                                                          \
  VECTOR_CODE static HANDLER(name##_vector) {                \
    name##_body(warp, instruction, registers, lanes, true);  \
  }                                                          \
  HOT_BODY(name)
#define HOT(name) (ptx_tier() == TIER_VECTOR ? name##_vector : name##_portable)

// `size` is 1, 2 or 4, and the value is extended with zeros.
ALWAYS_INLINE uint32_t load_narrow(const char *bytes, unsigned size) {
  return size == 4   ? *(const uint32_t *)bytes
         : size == 2 ? *(const uint16_t *)bytes
                     : *(const uint8_t *)bytes;
}

// `extent` bytes may be read from `base`.
ALWAYS_INLINE void portable_gather(uint32_t *values, const char *base, const uint32_t *offsets,
                                   unsigned size, UNUSED uint64_t extent) {
  ALL_32 (lane)
    values[lane] = load_narrow(base + offsets[lane], size);
}

static inline void portable_widen_halves(float *values, const uint32_t *halves) {
  ALL_32 (lane)
    values[lane] = (float)ptx_real_decode(TYPE_F16, halves[lane]);
}

static inline void portable_narrow_to_halves(uint32_t *halves, const float *values) {
  ALL_32 (lane)
    halves[lane] = ptx_real_encode(TYPE_F16, values[lane], ROUND_NEAREST);
}

#ifdef __x86_64__
#include <immintrin.h>

#define VECTOR_CODE __attribute__((target("avx2,fma,f16c")))

enum { VECTOR_LANES = 8 };

// Eight lanes that read within eight neighbouring elements take one load and a permutation. That
// covers both the same address in all of them and consecutive ones.
VECTOR_CODE static inline void vector_gather(uint32_t *values, const char *base,
                                             const uint32_t *offsets, unsigned size,
                                             uint64_t extent) {
  for (unsigned first = 0; first < WARP_SIZE; first += VECTOR_LANES) {
    const uint32_t *group = offsets + first;
    __m256i steps =
        _mm256_sub_epi32(_mm256_loadu_si256((const void *)group), _mm256_set1_epi32(group[0]));
    if (size > 1 && _mm256_testz_si256(steps, _mm256_set1_epi32(~((VECTOR_LANES - 1) * size))) &&
        (uint64_t)group[0] + VECTOR_LANES * size <= extent) {
      const void *start = base + group[0];
      __m256i near =
          size == 2 ? _mm256_cvtepu16_epi32(_mm_loadu_si128(start)) : _mm256_loadu_si256(start);
      _mm256_storeu_si256((void *)(values + first),
                          _mm256_permutevar8x32_epi32(near, _mm256_srli_epi32(steps, size / 2)));
    } else {
      for (unsigned lane = 0; lane < VECTOR_LANES; lane++)
        values[first + lane] = load_narrow(base + group[lane], size);
    }
  }
}

VECTOR_CODE static inline void vector_widen_halves(float *values, const uint32_t *halves) {
  for (unsigned first = 0; first < WARP_SIZE; first += VECTOR_LANES) {
    __m256i spread = _mm256_and_si256(_mm256_loadu_si256((const void *)(halves + first)),
                                      _mm256_set1_epi32(UINT16_MAX));
    __m128i packed =
        _mm_packus_epi32(_mm256_castsi256_si128(spread), _mm256_extracti128_si256(spread, 1));
    _mm256_storeu_ps(values + first, _mm256_cvtph_ps(packed));
  }
}

VECTOR_CODE static inline void vector_narrow_to_halves(uint32_t *halves, const float *values) {
  for (unsigned first = 0; first < WARP_SIZE; first += VECTOR_LANES) {
    __m128i packed = _mm256_cvtps_ph(_mm256_loadu_ps(values + first), _MM_FROUND_TO_NEAREST_INT);
    _mm256_storeu_si256((void *)(halves + first), _mm256_cvtepu16_epi32(packed));
  }
}
#else
#define VECTOR_CODE
#define vector_gather portable_gather
#define vector_widen_halves portable_widen_halves
#define vector_narrow_to_halves portable_narrow_to_halves
#endif

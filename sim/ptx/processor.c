#include "sim/ptx/processor.h"

static _Atomic Tier limit = TIER_VECTOR;

// Every processor that has AVX2 and FMA has F16C too.
static bool has_vector_extensions(void) {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

Tier ptx_tier(void) {
  Tier most = limit;
  return most == TIER_VECTOR && !has_vector_extensions() ? TIER_PORTABLE : most;
}

void ptx_limit_tier(Tier most) {
  limit = most;
}

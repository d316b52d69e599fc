#include "engine/half.h"

#include <math.h>

enum {
  SIGN = 0x8000,
  INFINITE = 0x7c00,
  NOT_A_NUMBER = 0x7fff,
  FRACTION_BITS = 10,
  IMPLIED_ONE = 1 << FRACTION_BITS,
  LEAST_EXPONENT = -14, // Of normal numbers; subnormal ones have the same spacing.
  GREATEST_EXPONENT = 15,
};

Half half_from_float(float value) {
  if (isnan(value))
    return NOT_A_NUMBER;
  Half sign = signbit(value) ? SIGN : 0;
  int exponent = fabsf(value) < ldexpf(1, LEAST_EXPONENT) ? LEAST_EXPONENT : ilogbf(value);
  if (exponent > GREATEST_EXPONENT)
    return sign | INFINITE;
  // The implied one, and any carry from rounding, add themselves to the exponent's field.
  long units = lrintf(ldexpf(fabsf(value), FRACTION_BITS - exponent));
  return sign | (((exponent - LEAST_EXPONENT) << FRACTION_BITS) + units);
}

float half_to_float(Half half) {
  int field = (half & INFINITE) >> FRACTION_BITS, fraction = half % IMPLIED_ONE;
  float magnitude = 0;
  if ((half & INFINITE) == INFINITE)
    magnitude = fraction ? NAN : INFINITY;
  else if (field == 0)
    magnitude = ldexpf(fraction, LEAST_EXPONENT - FRACTION_BITS);
  else
    magnitude = ldexpf(IMPLIED_ONE + fraction, field - 1 + LEAST_EXPONENT - FRACTION_BITS);
  return half & SIGN ? -magnitude : magnitude;
}

// IEEE float16 on the host, where C11 has no such type.
#pragma once

#include <stdint.h>

typedef uint16_t Half;

// Rounds to the nearest value, ties to even, as the GPU does. What is too large becomes infinite.
Half half_from_float(float value);
float half_to_float(Half half);

// Reads a kernel's parameter list from PTX. Private to image/.
#pragma once

#include "image/parameters.h"

// Fills up to IMAGE_MAX_PARAMETERS parameters and returns their number, or -1.
int ptx_parameters(const char *text, size_t size, const char *kernel, ImageParameter *parameters);

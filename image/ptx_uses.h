// Tells a kernel's pointers from its integers by following them through its body. Private to
// image/.
#pragma once

#include "image/parameters.h"
#include "image/ptx.h"

// `body` stands after the opening brace. Only parameters with a name in `names` are followed, and
// a use stays unknown unless the body shows it.
void ptx_find_uses(PtxReader body, const PtxToken *names, ImageParameter *parameters, int count);

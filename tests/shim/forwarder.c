// A libcuda.so.1 that only forwards to the driver that $INNER_DRIVER names, as WSL's does.
#include "tests/shim/thunks.h"

#include <dlfcn.h>
#include <stdlib.h>

__attribute__((constructor)) static void load_driver(void) {
  void *driver = dlopen(getenv("INNER_DRIVER"), RTLD_NOW);
  for (const Thunk *thunk = thunks; thunk->symbol; thunk++)
    *thunk->target = dlsym(driver, thunk->symbol);
}

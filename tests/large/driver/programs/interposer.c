// A preloaded tool that wraps malloc and getuid by dlsym(RTLD_NEXT). It adds STEP to the user's id,
// so the sum tells whether each tool in a chain ran once.
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
void *malloc(size_t size) {
  static void *(*next)(size_t);
  if (!next)
    next = dlsym(RTLD_NEXT, "malloc");
  return next(size);
}

#ifndef STEP
#define STEP 1
#endif

uid_t getuid(void) {
  uid_t (*next)(void) = dlsym(RTLD_NEXT, "getuid");
  return next() + STEP;
}

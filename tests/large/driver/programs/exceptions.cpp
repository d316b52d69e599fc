// Throws through a C library's frames after CUDA has started, and names the unwinder that did it.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <stdexcept>
#include <thread>

extern "C" int cuInit(unsigned flags);

struct Guard {
  ~Guard() {
    std::puts("unwound");
  }
};

static int refuse(const void *, const void *) {
  Guard guard;
  throw std::runtime_error("cuInit gave " + std::to_string(cuInit(0)));
}

static void throw_and_catch() {
  int pair[2] = {};
  try {
    std::qsort(pair, 2, sizeof *pair, refuse);
  } catch (const std::exception &error) {
    std::puts(error.what());
  }
}

int main() {
  throw_and_catch();
  std::thread(throw_and_catch).join();
  Dl_info unwinder;
  dladdr(dlsym(RTLD_DEFAULT, "_Unwind_RaiseException"), &unwinder);
  std::puts(std::strrchr(unwinder.dli_fname, '/') + 1);
}

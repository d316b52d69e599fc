#include "analyzer/checks/vendor.h"

#include "analyzer/checks/words.h"

#include <string.h>

static const char *const LIBRARIES[] = {
    "libcublas",   "libcudnn",    "libcudss",    "libcufft",  "libcufile",  "libcurand",
    "libcusolver", "libcusparse", "libcutensor", "libnccl",   "libnpp",     "libnvcomp",
    "libnvcuvid",  "libnvidia-",  "libnvinfer",  "libnvjpeg", "libnvoptix", "libnvshmem"};

// A call passes through these on its way to the driver.
static const char *const CARRIERS[] = {"libcuda.", "libcudart", "libcupti", "libdevtrace"};

static bool starts_with_any(const char *text, const char *const *starts, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (strncmp(text, starts[i], strlen(starts[i])) == 0)
      return true;
  return false;
}

bool vendor_owns_file(const char *path) {
  return starts_with_any(words_file(path), LIBRARIES, COUNT_OF(LIBRARIES));
}

bool vendor_carries_calls(const char *path) {
  return starts_with_any(words_file(path), CARRIERS, COUNT_OF(CARRIERS));
}

bool vendor_starts_stack(Stack stack) {
  for (size_t i = 0; i < stack.count; i++) {
    const Frame *frame = stack.frames[i];
    if (!frame->python && !vendor_carries_calls(frame->module))
      return vendor_owns_file(frame->module);
  }
  return false;
}

bool vendor_made_call(Scene *scene, uint32_t stack) {
  static char answers[2];
  Table *known = &scene->shared->vendor_stacks;
  char *answer = table_get(known, stack);
  if (!answer) {
    answer = &answers[vendor_starts_stack(catalog_stack(scene->store, stack))];
    table_put(known, stack, answer);
  }
  return answer == &answers[true];
}

// NCCL may be linked statically, and then only its kernels' names tell.
bool vendor_is_collective(const Kernel *kernel) {
  static const char *const starts[] = {"ncclKernel", "ncclDevKernel", "ncclSymDevKernel",
                                       "libnccl"};
  return starts_with_any(kernel->name, starts, COUNT_OF(starts)) ||
         starts_with_any(words_file(kernel->library), starts, COUNT_OF(starts));
}

bool vendor_owns_task(Scene *scene, Task task) {
  const Kernel *kernel = task.work->history ? task.work->history->kernel : NULL;
  return vendor_made_call(scene, task.work->site.mark.stack) ||
         (kernel && (vendor_owns_file(kernel->library) || vendor_is_collective(kernel)));
}

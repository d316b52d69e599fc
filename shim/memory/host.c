#include "shim/memory/host.h"

#include "shim/stack/objects.h"
#include "shim/support/thread.h"
#include "trace/event.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// start_brk is the 47th field of /proc/self/stat, and the 2nd is a name in brackets.
static uint64_t read_heap_start(void) {
  enum { NAME_FIELD = 2, START_FIELD = 47 };
  char line[2048];
  int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
  if (file < 0)
    return UINT64_MAX;
  ssize_t length = read(file, line, sizeof line - 1);
  close(file);
  line[length < 0 ? 0 : length] = '\0';
  const char *at = strrchr(line, ')');
  for (int field = NAME_FIELD; at && field < START_FIELD; field++)
    at = strchr(at + 1, ' ');
  uint64_t start = at ? strtoull(at, NULL, 10) : 0;
  return start ? start : UINT64_MAX;
}

static bool in_heap(uint64_t address) {
  static _Atomic uint64_t start;
  if (!start)
    start = read_heap_start();
  return address >= start && address < (uintptr_t)sbrk(0);
}

uint8_t host_plain_region(uint64_t address) {
  if (thread_stack_holds(address))
    return POINTER_IN_STACK;
  if (in_heap(address))
    return POINTER_IN_HEAP;
  return objects_hold(address) ? POINTER_IN_GLOBAL : 0;
}

uint8_t host_region(uint64_t address) {
  const Thread *thread = thread_own;
  objects_refresh();
  uint8_t region = host_plain_region(address);
  if (!region && thread && thread->stack_low <= address && address < thread->stack_high)
    return POINTER_IN_STACK;
  return region;
}

#include "shim/lookup/lookup.h"

#include "shim/lookup/driver.h"
#include "shim/session/session.h"
#include "shim/support/thread.h"
#include "shim/x86_64/machine.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

enum { NO_ROW = -1 };

static atomic_bool has_unknown_form[CALL_ROWS];

static bool is_exported_stub(const void *address) {
  return (uintptr_t)address - (uintptr_t)machine_exported_stubs <
         (uintptr_t)CALL_ROWS * MACHINE_STUB_SIZE;
}

// A pointer that came from the driver must lead to the driver, and not to another preloaded
// library, which may well be the one that is asking.
static void *stub_of(int row) {
  bool interposed = driver_targets[row].next != driver_targets[row].own;
  const char *stubs = interposed ? machine_direct_stubs : machine_exported_stubs;
  return (void *)(stubs + (size_t)row * MACHINE_STUB_SIZE);
}

// The address tells the ABI. Only where a driver shares one among symbols does the name matter.
static int row_at(const void *address, const char *name, bool per_thread) {
  int best = NO_ROW, best_score = -1;
  for (int row = 0; row < CALL_ROWS; row++) {
    if (driver_targets[row].own != address)
      continue;
    const char *symbol = call_rows[row].symbol;
    int score = 4 * call_same_name(symbol, name) + 2 * (call_rows[row].per_thread == per_thread) +
                (strcmp(symbol, name) == 0);
    if (score > best_score) {
      best = row;
      best_score = score;
    }
  }
  return best;
}

static void note_unknown_form(const char *name) {
  for (int row = 0; row < CALL_ROWS; row++)
    if (call_is_traced(&call_rows[row]) && call_same_name(call_rows[row].symbol, name)) {
      has_unknown_form[row] = true;
      lookup_report_unknown();
      return;
    }
}

void lookup_report_unknown(void) {
  if (!session_active())
    return;
  for (int row = 0; row < CALL_ROWS; row++) {
    if (!atomic_exchange(&has_unknown_form[row], false))
      continue;
    const char *symbol = call_rows[row].symbol;
    char text[256];
    snprintf(text, sizeof text,
             "the driver gave the program a form of %.*s that is newer than this devtrace; calls "
             "to it are missing",
             (int)call_name_length(symbol), symbol);
    session_notice(text, true);
  }
}

void *lookup_wrap(const char *name, void *address, bool per_thread) {
  if (!address || is_exported_stub(address) || !driver_present(address))
    return address;
  int row = row_at(address, name, per_thread);
  if (row != NO_ROW)
    return stub_of(row);
  note_unknown_form(name);
  return address;
}

// What the caller would have found without the shim's export in the way: a later global library's
// symbol, or one among the dependencies of a caller that was loaded RTLD_LOCAL.
static void *find_behind_shim(const char *name, const void *caller) {
  void *address = loader_find(RTLD_NEXT, name);
  Dl_info info;
  void *handle = !address && caller && dladdr(caller, &info) ? loader_handle(info.dli_fname) : NULL;
  if (handle) {
    address = loader_find(handle, name);
    dlclose(handle);
  }
  return is_exported_stub(address) ? NULL : address;
}

static void *find_driver_symbol(void *handle, const char *name) {
  void *address = loader_dlsym()(handle, name);
  if (!address)
    return NULL;
  int saved_errno = errno;
  if (!is_exported_stub(address)) {
    bool per_thread = strstr(name, "_pt");
    address = lookup_wrap(name, address, per_thread);
  } else if (!find_behind_shim(name, handle == RTLD_DEFAULT ? __builtin_return_address(0) : NULL)) {
    // Fails once more, so that dlerror has something to say.
    address = loader_dlsym()(RTLD_NEXT, name);
  }
  errno = saved_errno;
  return address;
}

static bool is_in_table(const char *name) {
  for (int row = 0; row < CALL_ROWS; row++)
    if (strcmp(call_rows[row].symbol, name) == 0)
      return true;
  return false;
}

DlsymFunction *lookup_choose(void *handle, const char *name) {
  bool of_driver = name && name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
  if (!of_driver || thread_inside || handle == RTLD_NEXT ||
      (handle == RTLD_DEFAULT && !is_in_table(name)))
    return loader_dlsym();
  return find_driver_symbol;
}

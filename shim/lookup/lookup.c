#include "shim/lookup/lookup.h"

#include "shim/lookup/driver.h"
#include "shim/session/session.h"
#include "shim/support/export.h"
#include "shim/support/thread.h"
#include "shim/x86_64/machine.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

enum { NO_ROW = -1 };

static atomic_bool has_unknown_form[CALL_ROWS];

static bool is_among(const char *stubs, const void *address) {
  return (uintptr_t)address - (uintptr_t)stubs < (uintptr_t)CALL_ROWS * MACHINE_STUB_SIZE;
}

static bool is_exported_stub(const void *address) {
  return is_among(machine_exported_stubs, address);
}

// A stub leads where the pointer did. One that came from the driver must not lead to another
// preloaded library, which may well be the one that is asking.
static void *stub_of(int row, const void *address) {
  const char *stubs =
      address == driver_targets[row].next ? machine_exported_stubs : machine_direct_stubs;
  return (void *)(stubs + (size_t)row * MACHINE_STUB_SIZE);
}

// The address tells the ABI. Only where a driver shares one among symbols does the name matter.
static int row_at(const void *address, const char *name, bool per_thread) {
  int best = NO_ROW, best_score = -1;
  for (int row = 0; row < CALL_ROWS; row++) {
    if (driver_targets[row].own != address && driver_targets[row].next != address)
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

static int row_named(const char *symbol) {
  for (int row = 0; row < CALL_ROWS; row++)
    if (strcmp(call_rows[row].symbol, symbol) == 0)
      return row;
  return NO_ROW;
}

// A libcuda.so.1 may only forward to the real driver, as WSL's does. A look-up then gives an export
// of that other file, whose name tells the ABI.
static int row_behind_driver(void *address) {
  Dl_info info;
  bool is_export = dladdr(address, &info) && info.dli_sname && info.dli_saddr == address;
  int row = is_export ? row_named(info.dli_sname) : NO_ROW;
  if (row != NO_ROW)
    driver_targets[row].direct = address;
  return row;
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
             "the program was given a form of %.*s that this devtrace does not know, by a newer "
             "driver, a second driver or another tool; calls to it are missing",
             (int)call_name_length(symbol), symbol);
    session_notice(text, true);
  }
}

static bool is_stub(const void *address) {
  return is_among(machine_exported_stubs, address) || is_among(machine_direct_stubs, address);
}

void *lookup_wrap(const char *name, void *address, bool per_thread) {
  if (!address || is_stub(address) || !driver_present(address))
    return address;
  int row = row_at(address, name, per_thread);
  if (row == NO_ROW)
    row = row_behind_driver(address);
  if (row != NO_ROW)
    return stub_of(row, address);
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

// Outside the driver, nothing is lost to a preloaded tool's wrapper, which calls the driver in
// turn, or to what the driver itself forwards to. Anything else is a second driver.
static void *wrap_symbol(const char *name, void *address, const void *caller) {
  if (!driver_present(address))
    return address;
  if (driver_holds(address))
    return lookup_wrap(name, address, strstr(name, "_pt"));
  if (!driver_holds(caller) && address != loader_find(RTLD_DEFAULT, name))
    note_unknown_form(name);
  return address;
}

static void *find_driver_symbol(void *handle, const char *name) {
  void *address = loader_dlsym()(handle, name);
  if (!address)
    return NULL;
  int saved_errno = errno;
  if (!is_exported_stub(address)) {
    address = wrap_symbol(name, address, __builtin_return_address(0));
  } else if (!find_behind_shim(name, handle == RTLD_DEFAULT ? __builtin_return_address(0) : NULL)) {
    // Fails once more, so that dlerror has something to say.
    address = loader_dlsym()(RTLD_NEXT, name);
  }
  errno = saved_errno;
  return address;
}

BEFORE_SANITIZERS DlsymFunction *lookup_choose(void *handle, const char *name) {
  bool of_driver = name && name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
  if (!of_driver || thread_inside || handle == RTLD_NEXT ||
      (handle == RTLD_DEFAULT && row_named(name) == NO_ROW))
    return loader_dlsym();
  return find_driver_symbol;
}

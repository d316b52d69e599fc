#include "analyzer/launch/environment.h"

#include "analyzer/cli/home.h"
#include "base/text.h"
#include "sim/spec/spec.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void add_to_list(const char *variable, const char *item, bool first) {
  const char *old = getenv(variable);
  char *value = !old || !*old ? text_format("%s", item)
                : first       ? text_format("%s:%s", item, old)
                              : text_format("%s:%s", old, item);
  setenv(variable, value, 1);
  free(value);
}

static char *check_installed(const char *path) {
  if (access(path, R_OK) != 0)
    return text_format("%s is missing from this installation", path);
  if (strpbrk(path, ":;"))
    return text_format("the loader cannot take a path with : or ; in it, so move %s", path);
  return NULL;
}

char *environment_add_shim(void) {
  char *path = home_file(HOME_SHIM), *error = check_installed(path);
  const char *entry = path, *preloaded = getenv("LD_PRELOAD");
  // LD_PRELOAD splits at spaces and LD_LIBRARY_PATH does not.
  if (!error && strchr(path, ' ')) {
    char *slash = strrchr(path, '/');
    *slash = '\0';
    add_to_list("LD_LIBRARY_PATH", path, true);
    entry = slash + 1;
  }
  // After the others, since a sanitizer's library must be first.
  if (!error && !(preloaded && strstr(preloaded, "libdevtrace.so")))
    add_to_list("LD_PRELOAD", entry, false);
  // The shim asks for this too, but a program's own __asan_default_options would win over it.
  add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0", true);
  free(path);
  return error;
}

char *environment_add_simulator(const char *spec) {
  if (*spec)
    setenv("DEVTRACE_SIM", spec, 1);
  char problem[256];
  if (!sim_spec_parse(getenv("DEVTRACE_SIM"), &(SimSpec){0}, problem, sizeof problem))
    return text_format("--sim: %s", problem);
  char *folder = home_file(HOME_SIMULATOR), *error = check_installed(folder);
  if (!error)
    add_to_list("LD_LIBRARY_PATH", folder, true);
  free(folder);
  return error;
}

// usage: shim_look_ups answers|calls NAME...
// `answers` asks the driver's cuGetProcAddress for each name, by every version and flag, and prints
// a line wherever the answer changes. `calls` calls each symbol with zeros, and prints the result.
#include <cuda.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Flags 1 and 2 choose the default stream, and 4 means nothing.
enum { LAST_FLAGS = 4, LAST_MAJOR = 14, MINORS = 10, UNTOUCHED = 77 };

typedef CUresult LookUp(const char *, void **, int, cuuint64_t, int *);

typedef struct {
  CUresult result;
  int status;
  void *function;
} Answer;

typedef struct {
  const char *title;
  LookUp *look_up;
  const char *name;
  int flags;
  Answer last;
} Series;

static void print_function(void *function) {
  Dl_info info;
  if (!function || function == (void *)UNTOUCHED)
    puts(function ? "untouched -" : "null -");
  else if (dladdr(function, &info) && info.dli_saddr == function)
    printf("%s %s\n", info.dli_sname, strrchr(info.dli_fname, '/') + 1);
  else
    puts("nameless -");
}

static void ask(Series *series, int version) {
  Answer answer = {.status = UNTOUCHED, .function = (void *)UNTOUCHED};
  answer.result =
      series->look_up(series->name, &answer.function, version, series->flags, &answer.status);
  if (memcmp(&answer, &series->last, sizeof answer) == 0)
    return;
  series->last = answer;
  printf("%s '%s' %d %d %d %d ", series->title, series->name, series->flags, version, answer.result,
         answer.status);
  print_function(answer.function);
}

static void ask_every_way(void *driver, const char *title, const char *name) {
  LookUp *look_up = dlsym(driver, title);
  for (int flags = 0; flags <= LAST_FLAGS; flags++) {
    Series series = {title, look_up, name, flags, {.status = -1}};
    for (int major = 0; major <= LAST_MAJOR; major++)
      for (int minor = 0; minor < MINORS; minor++)
        ask(&series, 1000 * major + 10 * minor);
    ask(&series, INT_MAX);
    ask(&series, -1);
  }
}

static void call_with_zeros(void *driver, const char *symbol) {
  typedef CUresult Widest(long, long, long, long, long, long, long, long, long, long, long, long,
                          long, long, long, long);
  Widest *function = dlsym(driver, symbol);
  printf("%s %d\n", symbol, function(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0));
  fflush(stdout);
}

int main(int count, char **words) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (!driver || count < 2) {
    fprintf(stderr, "%s\n", driver ? "usage: shim_look_ups answers|calls NAME..." : dlerror());
    return EXIT_FAILURE;
  }
  for (int i = 2; i < count; i++) {
    if (strcmp(words[1], "calls") == 0) {
      call_with_zeros(driver, words[i]);
    } else {
      ask_every_way(driver, "cuGetProcAddress", words[i]);
      ask_every_way(driver, "cuGetProcAddress_v2", words[i]);
    }
  }
  return EXIT_SUCCESS;
}

// The devtrace command: finds the verb and runs it.
#include "analyzer/cli/arguments.h"
#include "analyzer/cli/help.h"
#include "analyzer/cli/suggest.h"
#include "trace/store/store.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const Verb *find_verb(const char *name) {
  Suggestion nearest = {.typed = name};
  for (const Verb *const *verb = verbs; *verb; verb++) {
    if (strcmp((*verb)->name, name) == 0)
      return *verb;
    if ((*verb)->summary)
      suggestion_consider(&nearest, (*verb)->name);
  }
  if (*name == '-') {
    suggestion_consider(&nearest, "--help");
    suggestion_consider(&nearest, "--version");
  }
  if (nearest.best)
    complain("there is no verb '%s'; did you mean '%s'?", name, nearest.best);
  else
    complain("there is no verb '%s'; see devtrace --help", name);
  return NULL;
}

static int run_verb(const Verb *verb, int count, char **words) {
  Arguments arguments;
  int status = EXIT_FINE;
  if (!arguments_parse(verb, count, words, &arguments))
    status = EXIT_USAGE;
  else if (arguments_has(&arguments, "help"))
    help_verb(stdout, verb);
  else
    status = verb->main(&arguments);
  free(arguments.given.items);
  return status;
}

static int dispatch(int count, char **words) {
  if (count < 2) {
    help_overview(stderr);
    return EXIT_USAGE;
  }
  const char *first = words[1];
  if (strcmp(first, "--version") == 0) {
    printf("devtrace %s (trace format %d)\n", DEVTRACE_VERSION, STORE_FORMAT);
    return EXIT_FINE;
  }
  bool asks_help = !strcmp(first, "--help") || !strcmp(first, "-h") || !strcmp(first, "help");
  if (asks_help && count == 2) {
    help_overview(stdout);
    return EXIT_FINE;
  }
  const Verb *verb = find_verb(asks_help ? words[2] : first);
  if (!verb)
    return EXIT_USAGE;
  if (!asks_help)
    return run_verb(verb, count - 1, words + 1);
  help_verb(stdout, verb);
  return EXIT_FINE;
}

int main(int count, char **words) {
  int status = dispatch(count, words);
  if (fflush(stdout) != 0 || ferror(stdout))
    return complain("cannot write the output: %s", strerror(errno));
  return status;
}

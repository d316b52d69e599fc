// devtrace path: where a part of this installation lies.
#include "analyzer/cli/arguments.h"
#include "analyzer/cli/home.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PART_NAMES "shim|simulator|train|include|cmake|pkgconfig|python|man|completion"

static const struct {
  const char *name, *file;
} parts[] = {
    {"shim", HOME_SHIM},
    {"simulator", HOME_SIMULATOR},
    {"train", "bin/train"},
    {"include", "include"},
    {"cmake", "lib/cmake/devtrace"},
    {"pkgconfig", "lib/pkgconfig"},
    {"python", "lib/devtrace/python"},
    {"man", "share/man/man1/devtrace.1"},
    {"completion", "share/bash-completion/completions/devtrace"},
};

static int print_path(const char *relative) {
  char *file = home_file(relative);
  int status = EXIT_FINE;
  if (access(file, F_OK) == 0)
    puts(file);
  else
    status = complain("this installation lacks %s: %s", file, strerror(errno));
  free(file);
  return status;
}

static int path(const Arguments *arguments) {
  const char *name = arguments->operands[0];
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    if (strcmp(parts[i].name, name) == 0)
      return print_path(parts[i].file);
  return complain("path takes " PART_NAMES ", not '%s'", name);
}

const Verb verb_path = {
    .name = "path",
    .summary = "Print where a part of this installation lies",
    .operands = PART_NAMES,
    .fewest = 1,
    .most = 1,
    .exits = "0, or 2 for bad usage or a part that is missing",
    .example = "LD_PRELOAD=$(devtrace path shim) ./train",
    .main = path,
};

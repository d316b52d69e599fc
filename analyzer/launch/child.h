// The one child of `devtrace run`. It has the signals that it would have had without a launcher.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
  pid_t pid;
  int gate;
  bool ended;
  int status; // as waitpid gives it
} Child;

// Forks a child that waits to be released, so that its pid can name the trace. `bell` is rung
// whenever a child ends. False, with errno, when it cannot.
bool child_prepare(Child *child, const char *path, char *const *words, _Atomic uint32_t *bell);
void child_release(Child *child);
// It ends without having run anything.
void child_cancel(Child *child);

// Reaps whatever has ended, orphans too, as PID 1 must. Returns `child->ended`.
bool child_reap(Child *child, bool wait);
// The exit code that stands for the child's end. If a signal killed it, this dies of that too.
int child_pass_on(const Child *child);

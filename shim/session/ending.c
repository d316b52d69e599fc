// The ways in which a process ends: it says how, and the one that started the recorder waits until
// the trace is whole.
#include "shim/session/session.h"
#include "shim/session/state.h"
#include "shim/support/export.h"
#include "trace/journal/files.h"
#include "trace/journal/system.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FINISH_LIMIT (60 * SECOND)

// A child of vfork shares this memory and is not the member.
static ProcessFile *own_file(void) {
  return member.process && member.pid == (uint32_t)getpid() ? member.process : NULL;
}

static bool declare(Ending ending, int status) {
  ProcessFile *process = own_file();
  if (!process || process->ending == ENDING_EXITED)
    return false;
  process->status = status;
  process->ended_ns = journal_clock();
  process->ending = ending;
  journal_ring_bell(&member.session->work_bell);
  return true;
}

// The recorder removes the journal, and so its claim, before it posts the verdict.
static bool only_verdict_is_due(void) {
  return member.session->state_bell > SESSION_RECORDING &&
         access(journal_session_path(member.folder).text, F_OK) != 0;
}

static void await_trace(void) {
  SessionFile *session = member.session;
  bool restarted = false;
  for (uint64_t end = journal_clock() + FINISH_LIMIT; journal_clock() < end;) {
    uint32_t state = session->state_bell;
    if (state == SESSION_FINISHED || session->outlived)
      break;
    if (!journal_is_claimed(member.folder) && !only_verdict_is_due() &&
        session->state_bell != SESSION_FINISHED) {
      if (restarted || !member_start_recorder())
        break;
      restarted = true;
    }
    journal_wait(&session->state_bell, state, 20 * MILLISECOND);
  }
  say_mail();
  if (session->state_bell != SESSION_FINISHED)
    session_say("the trace is not finished yet; see it with: devtrace report %s", session->trace);
}

static void exiting(int status, __attribute__((unused)) void *nothing) {
  HostState host = host_state_save();
  if (declare(ENDING_EXITED, status & 0xff)) {
    member.membership = MEMBER_NO_MORE;
    if (member.owner)
      await_trace();
  }
  host_state_restore(host);
}

// Other threads run on, and are recorded, until the signal is raised again.
void session_dying(int signal) {
  ProcessFile *process = own_file();
  if (!process)
    return;
  session_settle();
  HostState host = host_state_save();
  if (declare(ENDING_SIGNALED, signal) && member.owner)
    session_say("see the verdict with: devtrace report %s", member.session->trace);
  host_state_restore(host);
}

static struct {
  void (*exit)(int);
  int (*execve)(const char *, char *const *, char *const *);
  int (*execvpe)(const char *, char *const *, char *const *);
  int (*fexecve)(int, char *const *, char *const *);
} real;

// Looked up early, since dlsym is not safe in a child of vfork or in a signal handler.
static void find_real_functions(void) {
  if (real.fexecve)
    return;
  real.exit = (void (*)(int))dlsym(RTLD_NEXT, "_exit");
  real.execve = (__typeof__(real.execve))dlsym(RTLD_NEXT, "execve");
  real.execvpe = (__typeof__(real.execvpe))dlsym(RTLD_NEXT, "execvpe");
  real.fexecve = (__typeof__(real.fexecve))dlsym(RTLD_NEXT, "fexecve");
}

// A handler that a preloaded library registers this early runs after every destructor, so the
// CUDA calls that those make are in the trace.
__attribute__((constructor)) static void watch_exit(void) {
  find_real_functions();
  on_exit(exiting, NULL);
}

EXPORTED void _exit(int status) {
  exiting(status, NULL);
  if (real.exit)
    real.exit(status);
  for (;;)
    syscall(SYS_exit_group, status);
}

EXPORTED void _Exit(int status) {
  _exit(status);
}

static void set_replacing(bool replacing) {
  find_real_functions();
  ProcessFile *process = own_file();
  if (process)
    process->replacing = replacing;
}

static int failed(int result) {
  set_replacing(false);
  return result;
}

EXPORTED int execve(const char *path, char *const argv[], char *const envp[]) {
  set_replacing(true);
  return failed(real.execve(path, argv, envp));
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const envp[]) {
  set_replacing(true);
  return failed(real.execvpe(file, argv, envp));
}

EXPORTED int fexecve(int fd, char *const argv[], char *const envp[]) {
  set_replacing(true);
  return failed(real.fexecve(fd, argv, envp));
}

EXPORTED int execv(const char *path, char *const argv[]) {
  return execve(path, argv, environ);
}

EXPORTED int execvp(const char *file, char *const argv[]) {
  return execvpe(file, argv, environ);
}

// libc's own forms with a list of arguments would not come through the functions above.
static int exec_list(__typeof__(execve) *exec, const char *path, const char *first, va_list rest,
                     bool has_environment) {
  va_list counting;
  va_copy(counting, rest);
  size_t count = 0;
  for (const char *word = first; word; word = va_arg(counting, const char *))
    count++;
  va_end(counting);
  const char *words[count + 1];
  words[0] = first;
  for (size_t i = 1; i <= count; i++)
    words[i] = va_arg(rest, const char *);
  return exec(path, (char *const *)words, has_environment ? va_arg(rest, char *const *) : environ);
}

#define EXEC_LIST(exec, path, first, has_environment)               \
  va_list rest;                                                     \
  va_start(rest, first);                                            \
  int result = exec_list(exec, path, first, rest, has_environment); \
  va_end(rest);                                                     \
  return result

EXPORTED int execl(const char *path, const char *arg, ...) {
  EXEC_LIST(execve, path, arg, false);
}

EXPORTED int execle(const char *path, const char *arg, ...) {
  EXEC_LIST(execve, path, arg, true);
}

EXPORTED int execlp(const char *file, const char *arg, ...) {
  EXEC_LIST(execvpe, file, arg, false);
}

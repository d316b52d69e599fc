// The locks around the shim's shared tables. `fork` takes them all first, so a child finds every
// table whole. For that to be safe a holder never takes a second one, and never calls the driver,
// the loader or the session.
#pragma once

#include <pthread.h>
#include <stdbool.h>

typedef enum {
  LOCK_ALLOCATIONS,
  LOCK_RESERVATIONS,
  LOCK_HANDLES,
  LOCK_KERNELS,
  LOCK_GRAPHS,
  LOCK_OBJECTS,
  LOCK_STACKS,
  LOCK_ANNOTATIONS,
  LOCK_PYTHON_STACKS,
  LOCK_TORCH,
  LOCK_COUNT
} Lock;

void lock_take(Lock lock);
void lock_release(Lock lock);

// These give up after a second, for a signal handler or a holder that may be stuck in the driver.
bool lock_try(Lock lock);
bool lock_try_mutex(pthread_mutex_t *mutex);

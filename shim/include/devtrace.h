// Lets a program name its buffers, so that a report says `classifier.weight (f32[10,64])` where it
// would say an address. C99 or C++, nothing to link; without the shim every call does nothing.
//
// A buffer may be in device or host memory. A host buffer's origin is the stack of the call that
// names it, so name it where it is made. The name and the shape are copied.
#ifndef DEVTRACE_H
#define DEVTRACE_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>

// The numbers are stored in traces, and never change.
typedef enum {
  DEVTRACE_DTYPE_UNKNOWN = 0,
  DEVTRACE_DTYPE_F16 = 1,
  DEVTRACE_DTYPE_BF16 = 2,
  DEVTRACE_DTYPE_F32 = 3,
  DEVTRACE_DTYPE_F64 = 4,
  DEVTRACE_DTYPE_I8 = 5,
  DEVTRACE_DTYPE_U8 = 6,
  DEVTRACE_DTYPE_I16 = 7,
  DEVTRACE_DTYPE_U16 = 8,
  DEVTRACE_DTYPE_I32 = 9,
  DEVTRACE_DTYPE_U32 = 10,
  DEVTRACE_DTYPE_I64 = 11,
  DEVTRACE_DTYPE_U64 = 12,
  DEVTRACE_DTYPE_BOOL = 13
} DevtraceDtype;

// The types of what the shim exports: devtrace_name_v1 and devtrace_forget_v1. A buffer that has
// only a size has the dtype UNKNOWN, rank 0 and a null shape.
typedef void DevtraceNameFunction(const void *address, size_t bytes, const char *name,
                                  DevtraceDtype dtype, int rank, const int64_t *shape);
typedef void DevtraceForgetFunction(const void *address);

// The bytes of one element, or 0 when the dtype is unknown.
static inline size_t devtrace_dtype_size(DevtraceDtype dtype) {
  switch (dtype) {
  case DEVTRACE_DTYPE_I8:
  case DEVTRACE_DTYPE_U8:
  case DEVTRACE_DTYPE_BOOL:
    return 1;
  case DEVTRACE_DTYPE_F16:
  case DEVTRACE_DTYPE_BF16:
  case DEVTRACE_DTYPE_I16:
  case DEVTRACE_DTYPE_U16:
    return 2;
  case DEVTRACE_DTYPE_F32:
  case DEVTRACE_DTYPE_I32:
  case DEVTRACE_DTYPE_U32:
    return 4;
  case DEVTRACE_DTYPE_F64:
  case DEVTRACE_DTYPE_I64:
  case DEVTRACE_DTYPE_U64:
    return 8;
  default:
    return 0;
  }
}

// Only the address is used. Without this, GCC warns about naming a buffer that is not yet filled.
#if defined(__GNUC__) && __GNUC__ >= 11
#define DEVTRACE_PRIVATE_UNREAD __attribute__((access(none, 1)))
#else
#define DEVTRACE_PRIVATE_UNREAD
#endif

// The shim's functions are looked up at run time, because a non-PIE link fixes a missing weak
// symbol at null for good. These references are weak so that no C library asks for -ldl.
static void *devtrace_private_dlsym(void *, const char *) __attribute__((weakref("dlsym")));
static char *devtrace_private_dlerror(void) __attribute__((weakref("dlerror")));

typedef struct {
  void *address;
  int searched;
} DevtracePrivateSymbol;

// Copies the address of the shim's function, or null, into the function pointer at `function`.
static inline void devtrace_private_find(DevtracePrivateSymbol *symbol, const char *name,
                                         void *function) {
  void *address = NULL;
  if (__atomic_load_n(&symbol->searched, __ATOMIC_ACQUIRE)) {
    address = __atomic_load_n(&symbol->address, __ATOMIC_RELAXED);
  } else if (devtrace_private_dlsym && devtrace_private_dlerror) {
    int saved_errno = errno;
    address = devtrace_private_dlsym(NULL, name); // NULL is RTLD_DEFAULT.
    if (!address)
      devtrace_private_dlerror(); // The program must not take this failure for one of its own.
    errno = saved_errno;
    __atomic_store_n(&symbol->address, address, __ATOMIC_RELAXED);
    __atomic_store_n(&symbol->searched, 1, __ATOMIC_RELEASE);
  }
  __builtin_memcpy(function, &address, sizeof address);
}

DEVTRACE_PRIVATE_UNREAD
static inline void devtrace_private_name(const void *address, size_t bytes, const char *name,
                                         DevtraceDtype dtype, int rank, const int64_t *shape) {
  static DevtracePrivateSymbol symbol;
  DevtraceNameFunction *function;
  devtrace_private_find(&symbol, "devtrace_name_v1", &function);
  if (function)
    function(address, bytes, name, dtype, rank, shape);
}

// A tail call would take the naming line off the stack.
#define DEVTRACE_PRIVATE_KEEP_FRAME() __asm__ __volatile__("")

// Names `bytes` bytes at `address`.
DEVTRACE_PRIVATE_UNREAD
static inline __attribute__((always_inline)) void devtrace_name(const void *address, size_t bytes,
                                                                const char *name) {
  devtrace_private_name(address, bytes, name, DEVTRACE_DTYPE_UNKNOWN, 0, NULL);
  DEVTRACE_PRIVATE_KEEP_FRAME();
}

// Names a contiguous tensor of `rank` dimensions, outermost first.
DEVTRACE_PRIVATE_UNREAD
static inline __attribute__((always_inline)) void
devtrace_name_tensor(const void *address, const char *name, DevtraceDtype dtype, int rank,
                     const int64_t *shape) {
  size_t bytes = devtrace_dtype_size(dtype);
  for (int dimension = 0; dimension < rank; dimension++)
    bytes *= (size_t)shape[dimension];
  devtrace_private_name(address, bytes, name, dtype, rank, shape);
  DEVTRACE_PRIVATE_KEEP_FRAME();
}

// Drops the name of host memory that is about to be freed. The shim sees device and pinned memory
// freed, but not free().
DEVTRACE_PRIVATE_UNREAD
static inline void devtrace_forget(const void *address) {
  static DevtracePrivateSymbol symbol;
  DevtraceForgetFunction *function;
  devtrace_private_find(&symbol, "devtrace_forget_v1", &function);
  if (function)
    function(address);
}

#endif

// Marks for the functions that the host calls.
#pragma once

#define EXPORTED __attribute__((visibility("default")))

// For what a sanitizer calls while it starts, which must stay plain in a sanitized shim.
#if __has_attribute(disable_sanitizer_instrumentation)
#define BEFORE_SANITIZERS __attribute__((disable_sanitizer_instrumentation))
#else
#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread")))
#endif

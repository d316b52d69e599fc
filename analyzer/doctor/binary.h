// The GPU code in one file: an executable, a library, an object, an archive, a fatbin, a cubin or
// PTX. A module is what the driver loads as one piece, usually one source file's fatbin.
#pragma once

#include "base/memory.h"
#include "image/fit.h"
#include "image/payload.h"

// The modules that were built for the same targets.
typedef struct {
  ImageContents contents;
  size_t modules;
} ModuleGroup;

typedef struct {
  ImageTarget target;
  size_t images;
} TargetCount;

typedef struct {
  char *path;
  size_t modules; // those with kernels
  ARRAY(ModuleGroup) groups;
  ARRAY(TargetCount) targets; // in the order of a description
  ImageCompiler compiler;
} Binary;

typedef enum { BINARY_READ, BINARY_FOREIGN, BINARY_UNREADABLE } BinaryStatus;

// Unless the result is BINARY_READ, `reason` says why, in static text. Free `binary` either way.
BinaryStatus binary_read(const char *path, Binary *binary, const char **reason);
void binary_free(Binary *binary);

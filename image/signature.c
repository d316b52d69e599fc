#include "image/signature.h"

#include <stdlib.h>
#include <string.h>

#include "image/mangling.h"
#include "image/parameters.h"

typedef struct {
  ImageType *types;
  size_t capacity, count;
} Output;

static ImageType reduce(MangledType type) {
  if (type.pointers == 0)
    return (ImageType){type.kind, type.dtype};
  if (type.pointers > 1)
    return (ImageType){IMAGE_TYPE_POINTER};
  // A function's address is in no buffer.
  return (ImageType){type.is_function ? IMAGE_TYPE_OTHER : IMAGE_TYPE_POINTER, type.dtype};
}

static bool add(Output *output, MangledType type) {
  if (output->count < output->capacity)
    output->types[output->count] = reduce(type);
  return ++output->count <= IMAGE_MAX_PARAMETERS;
}

static bool add_parameter(const Mangling *mangling, MangledType type, Output *output) {
  if (!type.parameter)
    return !type.is_expansion && add(output, type); // which pack sets the number is not known
  if (type.parameter > mangling->argument_count)
    return false;
  MangledArgument argument = mangling->arguments[type.parameter - 1];
  if (!type.is_expansion && argument.count != 1)
    return false;
  for (size_t index = 0; index < argument.count; index++) {
    MangledType element = mangling->elements[argument.first + index];
    element.pointers += type.pointers;
    if (element.parameter || !add(output, element))
      return false;
  }
  return true;
}

// A compiler's clone of a function has a suffix such as ".part.0".
static bool at_end(const char *at) {
  return *at == '\0' || *at == '.' || *at == '$';
}

static int read_signature(Mangling *mangling, Output output) {
  mangling_read_function(mangling);
  if (at_end(mangling->at))
    return -1;
  if (*mangling->at == 'v' && at_end(mangling->at + 1))
    return 0;
  while (!at_end(mangling->at)) {
    MangledType type = mangling_read_type(mangling);
    if (mangling->failed || (type.is_void && !type.pointers) ||
        !add_parameter(mangling, type, &output))
      return -1;
  }
  return (int)output.count;
}

int image_signature(const char *mangled, ImageType *types, size_t capacity) {
  if (!mangled || strncmp(mangled, "_Z", strlen("_Z")) != 0)
    return -1;
  size_t length = strnlen(mangled, IMAGE_MAX_NAME_LENGTH + 1);
  // Too large for the small stacks of other people's threads.
  Mangling *mangling = length <= IMAGE_MAX_NAME_LENGTH ? malloc(sizeof *mangling) : NULL;
  int count = -1;
  for (int attempt = 0; mangling && count < 0 && attempt < 2; attempt++) {
    memset(mangling, 0, sizeof *mangling);
    mangling->at = mangled + strlen("_Z");
    mangling->end = mangled + length;
    mangling->old_scopes = attempt == 1;
    count = read_signature(mangling, (Output){types, capacity});
  }
  free(mangling);
  return count;
}

// Reads declarations of variables, registers and parameters, wherever they stand.
#pragma once

#include "sim/ptx/bounds.h"
#include "sim/ptx/reader.h"

typedef struct {
  Token name;
  Space space;
  Type type;
  uint8_t vector;
  bool managed;
  bool unsized; // its first dimension is []
  uint32_t alignment;
  uint32_t range; // the N of name<N>, else 0
  uint64_t size;  // with [] counted as 1
} Declaration;

// The bytes from one index to the next, for each dimension from the outermost. A vector is the
// innermost one.
typedef struct {
  uint64_t strides[MAX_DIMENSIONS + 1];
  unsigned count;
} Shape;

bool ptx_starts_declaration(Token token);
// Reads the dotted words: space, alignment, type and attributes.
Declaration ptx_read_qualifiers(Reader *reader);
// Reads one name and its dimensions. `shape` may be NULL.
Declaration ptx_read_declarator(Reader *reader, Declaration qualifiers, Shape *shape);

static inline unsigned declared_element_size(const Declaration *declaration) {
  return (type_bits(declaration->type) + 7) / 8;
}

#include "sim/ptx/declaration.h"

#include "base/memory.h"

#include <string.h>

// Handles that only unsupported instructions can use. They may still be declared.
static const char *const opaque_types[] = {".texref", ".samplerref", ".surfref"};

static bool add_word(Form *form, Token token) {
  for (size_t index = 0; index < COUNT_OF(opaque_types); index++)
    if (ptx_token_is(token, opaque_types[index]))
      return ptx_form_add(form, "b64", strlen("b64"));
  return ptx_form_add(form, token.text + 1, token.length - 1);
}

bool ptx_starts_declaration(Token token) {
  Form form = {0};
  return token.kind == TOKEN_DIRECTIVE && add_word(&form, token) && form.flags == WITH_SPACE;
}

static uint32_t read_alignment(Reader *reader) {
  uint32_t alignment = ptx_read_count(reader, MAX_ALIGNMENT);
  if (!alignment || alignment & (alignment - 1))
    READER_FAIL(reader, PTX_INVALID, "the alignment %u is not a power of two", alignment);
  return alignment;
}

// What follows .ptr describes the memory pointed at, not the parameter.
static void skip_pointer_attributes(Reader *reader) {
  if (ptx_starts_declaration(reader->token))
    ptx_take(reader);
  if (ptx_accept(reader, ".align"))
    read_alignment(reader);
}

Declaration ptx_read_qualifiers(Reader *reader) {
  Declaration declaration = {0};
  Form form = {.vector = 1};
  while (reader->token.kind == TOKEN_DIRECTIVE) {
    if (ptx_accept(reader, ".align")) {
      declaration.alignment = read_alignment(reader);
    } else if (ptx_accept(reader, ".ptr")) {
      skip_pointer_attributes(reader);
    } else if (ptx_accept(reader, ".attribute")) {
      ptx_expect(reader, "(");
      ptx_expect(reader, ".managed");
      ptx_expect(reader, ")");
      declaration.managed = true;
    } else if (add_word(&form, reader->token) && !(form.flags & ~(WITH_SPACE | WITH_VECTOR)) &&
               !form.mode && !form.types[1]) {
      ptx_take(reader);
    } else {
      ptx_unexpected(reader, "a declaration");
    }
  }
  if (!form.space || !form.types[0])
    ptx_unexpected(reader, form.space ? "a type" : "a state space");
  declaration.space = form.space;
  declaration.type = form.types[0];
  declaration.vector = form.vector;
  declaration.size = (uint64_t)declared_element_size(&declaration) * form.vector;
  if (declaration.alignment < declaration.size)
    declaration.alignment = declaration.size;
  return declaration;
}

Declaration ptx_read_declarator(Reader *reader, Declaration qualifiers, Shape *shape) {
  Declaration declaration = qualifiers;
  declaration.name = ptx_expect_name(reader);
  if (ptx_accept(reader, "<")) {
    declaration.range = ptx_read_count(reader, UINT32_MAX);
    ptx_expect(reader, ">");
  }
  uint64_t lengths[MAX_DIMENSIONS];
  unsigned count = 0;
  for (; ptx_accept(reader, "["); ptx_expect(reader, "]")) {
    if (count == MAX_DIMENSIONS)
      READER_FAIL(reader, PTX_INVALID, "an array has more than %d dimensions", MAX_DIMENSIONS);
    bool unsized = !count && ptx_token_is(reader->token, "]");
    declaration.unsized |= unsized;
    lengths[count++] = unsized ? 1 : ptx_read_count(reader, MAX_VARIABLE_BYTES);
  }
  Shape found = {.count = count + (declaration.vector > 1)};
  found.strides[count] = declared_element_size(&declaration);
  while (count--) {
    found.strides[count] = declaration.size;
    if (__builtin_mul_overflow(declaration.size, lengths[count], &declaration.size) ||
        declaration.size > MAX_VARIABLE_BYTES)
      READER_FAIL(reader, PTX_INVALID, "%.*s is too large", QUOTE(declaration.name));
  }
  if (shape)
    *shape = found;
  return declaration;
}

// Cuts PTX text into tokens, and reads literals and constant expressions. A Reader is a position:
// a copy of one reads on from the same place.
#pragma once

#include "sim/ptx/failure.h"
#include "sim/ptx/form.h"

typedef enum {
  TOKEN_END,
  TOKEN_NAME,      // with any dotted words: ld.global.f32, %tid.x
  TOKEN_DIRECTIVE, // one dotted word: .reg
  TOKEN_NUMBER,
  TOKEN_STRING,
  TOKEN_SIGN,
} TokenKind;

typedef struct {
  TokenKind kind;
  unsigned line;
  const char *text;
  size_t length;
} Token;

typedef struct {
  Token token; // the next one to be taken
  Failure *failure;
} Reader;

typedef struct {
  uint64_t bits;
  Type type; // TYPE_F32, TYPE_F64, or TYPE_NONE for a whole number
} Literal;

enum { MAX_QUOTED = 160, WARP_SIZE = 32 };

// The arguments for "%.*s".
#define QUOTE(token) (int)((token).length < MAX_QUOTED ? (token).length : MAX_QUOTED), (token).text

// Gives up at the reader's line.
#define READER_FAIL(reader, status, ...) \
  ptx_fail((reader)->failure, status, (reader)->token.line, __VA_ARGS__)

// The text ends with a NUL, and outlives the reader and its tokens.
void ptx_reader_start(Reader *reader, const char *text, Failure *failure);

bool ptx_token_is(Token token, const char *text);
Token ptx_take(Reader *reader);
// Takes the next token if it is `text`.
bool ptx_accept(Reader *reader, const char *text);
void ptx_expect(Reader *reader, const char *text);
Token ptx_expect_name(Reader *reader);
_Noreturn void ptx_unexpected(const Reader *reader, const char *wanted);

// Skips the tokens that are left on the next one's line.
void ptx_skip_line(Reader *reader);
// Skips up to and including the next semicolon.
void ptx_skip_statement(Reader *reader);
// Skips from an opening brace to just past its partner.
void ptx_skip_braces(Reader *reader);

// One whole number with no sign, up to `most`.
uint64_t ptx_read_count(Reader *reader, uint64_t most);
Literal ptx_read_expression(Reader *reader);
// The "+4" or "-4" that may follow a name; 0 without one.
uint64_t ptx_read_addend(Reader *reader);
// The literal as a value of `type`.
uint64_t ptx_literal_bits(Literal literal, Type type);

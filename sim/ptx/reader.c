#include "sim/ptx/reader.h"

#include "sim/ptx/bounds.h"

#include <string.h>

static const char byte_order_mark[] = "\xef\xbb\xbf";

static bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

static bool is_word_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || is_digit(letter) ||
         letter == '_' || letter == '$';
}

static const char *skip_block_comment(Reader *reader, const char *text) {
  const char *end = strstr(text + 2, "*/");
  if (!end)
    READER_FAIL(reader, PTX_INVALID, "a comment is never closed");
  for (; text < end; text++)
    reader->token.line += *text == '\n';
  return end + 2;
}

static const char *skip_blanks(Reader *reader, const char *text) {
  for (;;) {
    if (*text == ' ' || (*text >= '\t' && *text <= '\r'))
      reader->token.line += *text++ == '\n';
    else if (text[0] == '/' && text[1] == '/')
      text = strchrnul(text, '\n');
    else if (text[0] == '/' && text[1] == '*')
      text = skip_block_comment(reader, text);
    else if (*text == byte_order_mark[0] &&
             !strncmp(text, byte_order_mark, strlen(byte_order_mark)))
      text += strlen(byte_order_mark);
    else
      return text;
  }
}

static const char *end_of_word(const char *text) {
  while (is_word_letter(*text))
    text++;
  return text;
}

static const char *end_of_name(const char *text) {
  text = end_of_word(text + 1);
  while (*text == '.') {
    text = end_of_word(text + 1);
    while (text[0] == ':' && text[1] == ':')
      text = end_of_word(text + 2);
  }
  return text;
}

static const char *end_of_number(const char *text) {
  bool decimal = text[0] != '0' || !text[1] || !strchr("xXfFdDbB", text[1]);
  const char *end = end_of_word(text);
  if (decimal && *end == '.')
    end = end_of_word(end + 1);
  if (decimal && (end[-1] == 'e' || end[-1] == 'E') && (*end == '+' || *end == '-'))
    end = end_of_word(end + 1);
  return end;
}

static const char *end_of_string(const Reader *reader, const char *text) {
  for (text++; *text != '"'; text++) {
    text += text[0] == '\\' && (text[1] == '"' || text[1] == '\\');
    if (!*text || *text == '\n')
      READER_FAIL(reader, PTX_INVALID, "a string is never closed");
  }
  return text + 1;
}

Token ptx_take(Reader *reader) {
  Token taken = reader->token;
  Token *token = &reader->token;
  const char *text = skip_blanks(reader, taken.text + taken.length);
  const char *end = text;
  if (!*text) {
    token->kind = TOKEN_END;
  } else if (is_digit(*text)) {
    token->kind = TOKEN_NUMBER;
    end = end_of_number(text);
  } else if (is_word_letter(*text) || *text == '%') {
    token->kind = TOKEN_NAME;
    end = end_of_name(text);
  } else if (*text == '.') {
    token->kind = TOKEN_DIRECTIVE;
    end = end_of_word(text + 1);
  } else if (*text == '"') {
    token->kind = TOKEN_STRING;
    end = end_of_string(reader, text);
  } else if (*text > ' ' && *text <= '~') {
    token->kind = TOKEN_SIGN;
    end += (*text == '<' || *text == '>') && text[1] == *text ? 2 : 1;
  } else {
    READER_FAIL(reader, PTX_INVALID, "the byte 0x%02x is not PTX text", (unsigned char)*text);
  }
  token->text = text;
  token->length = end - text;
  return taken;
}

void ptx_reader_start(Reader *reader, const char *text, Failure *failure) {
  *reader = (Reader){.token = {.line = 1, .text = text}, .failure = failure};
  ptx_take(reader);
}

bool ptx_token_is(Token token, const char *text) {
  return token.text[0] == text[0] && token.length == strlen(text) &&
         !memcmp(token.text, text, token.length);
}

bool ptx_accept(Reader *reader, const char *text) {
  if (!ptx_token_is(reader->token, text))
    return false;
  ptx_take(reader);
  return true;
}

void ptx_unexpected(const Reader *reader, const char *wanted) {
  if (reader->token.kind == TOKEN_END)
    READER_FAIL(reader, PTX_INVALID, "expected %s, but the text ends", wanted);
  READER_FAIL(reader, PTX_INVALID, "expected %s, but found '%.*s'", wanted, QUOTE(reader->token));
}

void ptx_expect(Reader *reader, const char *text) {
  if (!ptx_accept(reader, text))
    ptx_unexpected(reader, text);
}

Token ptx_expect_name(Reader *reader) {
  if (reader->token.kind != TOKEN_NAME)
    ptx_unexpected(reader, "a name");
  return ptx_take(reader);
}

void ptx_skip_line(Reader *reader) {
  unsigned line = reader->token.line;
  while (reader->token.kind != TOKEN_END && reader->token.line == line)
    ptx_take(reader);
}

void ptx_skip_statement(Reader *reader) {
  while (!ptx_accept(reader, ";"))
    if (ptx_take(reader).kind == TOKEN_END)
      ptx_unexpected(reader, ";");
}

void ptx_skip_braces(Reader *reader) {
  ptx_expect(reader, "{");
  for (unsigned depth = 1; depth;) {
    Token token = ptx_take(reader);
    if (token.kind == TOKEN_END)
      ptx_unexpected(reader, "}");
    depth += token.text[0] == '{';
    depth -= token.text[0] == '}';
    if (depth > MAX_NESTING)
      READER_FAIL(reader, PTX_INVALID, "braces nest more than %d deep", MAX_NESTING);
  }
}

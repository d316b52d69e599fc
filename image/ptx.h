// Splits PTX text into tokens and reads its heading. Private to image/.
#pragma once

#include "image/image.h"

// A name, a number, a directive or modifier with its dot, or one mark. Empty at the end.
typedef struct {
  const char *text;
  size_t length;
} PtxToken;

typedef struct {
  const char *at, *end;
} PtxReader;

PtxToken ptx_next(PtxReader *reader);
PtxToken ptx_peek(const PtxReader *reader);
// Takes the next token only if it is `text`.
bool ptx_take_if(PtxReader *reader, const char *text);
void ptx_drop_line(PtxReader *reader);

bool ptx_is(PtxToken token, const char *text);
bool ptx_starts_with(PtxToken token, const char *prefix);
bool ptx_same(PtxToken one, PtxToken other);
// The decimal number that follows `skip` characters, or -1 if there is none or it passes `limit`.
long ptx_number(PtxToken token, size_t skip, long limit);

// False unless the text opens as PTX must, with .version and .target.
bool ptx_declared_target(const char *text, size_t size, ImageTarget *target);

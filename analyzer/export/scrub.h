// Takes private words and the folders of paths out of text.
#pragma once

#include "base/map.h"
#include "base/memory.h"

#include <stdbool.h>

typedef struct {
  char *secret, *stand_in;
  size_t length;
} Secret;

// By their first bytes, in lower case.
typedef struct {
  ARRAY(Secret) buckets[256];
} Secrets;

// Zeroed, it knows no secret and only shortens paths.
typedef struct {
  Secrets phrases, names;
  Map folders;
} Scrubber;

// A phrase is replaced wherever it stands, before paths are looked for.
void scrub_add_phrase(Scrubber *scrubber, const char *phrase, const char *stand_in);
// A name is replaced in any case and inside other words, unless it is so short that it may be
// there by chance: then only where no letter touches it. Returns whether it was new.
bool scrub_add_name(Scrubber *scrubber, const char *name, const char *stand_in);
// Paths below a working folder become relative to it. Other paths keep only the file's name, or
// what follows site-packages, unless they are the system's.
void scrub_add_folder(Scrubber *scrubber, const char *folder);
void scrub_free(Scrubber *scrubber);

// The caller frees each result. The second takes all of its input as one path.
char *scrub_text(const Scrubber *scrubber, const char *text);
char *scrub_path(const Scrubber *scrubber, const char *path);

// The --help of the command and of each verb.
#pragma once

#include "analyzer/cli/verb.h"

#include <stdio.h>

void help_overview(FILE *out);
void help_verb(FILE *out, const Verb *verb);
// "devtrace report [OPTION...] TRACE...". The caller frees it.
char *help_spell_usage(const Verb *verb);
// "-o, --output FILE". The caller frees it.
char *help_spell_option(const Option *option);

// A report, and one finding, as text for a terminal.
#pragma once

#include "analyzer/report/style.h"

void text_write_report(FILE *out, const json_t *report, const Style *style);
void text_write_finding(FILE *out, const json_t *finding, const Style *style);

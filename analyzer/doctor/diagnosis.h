// Everything that `devtrace doctor` found, and its two forms of output.
#pragma once

#include <stdio.h>

#include "analyzer/doctor/machine.h"
#include "analyzer/doctor/survey.h"

typedef struct {
  Machine *machine; // NULL when files are judged for another machine
  bool tracing_works;
  char *tracing; // how it was tried, or why it fails
  Survey survey;
  ARRAY(unsigned) archs; // what the binaries are judged for
  unsigned driver;       // may be IMAGE_ANY_DRIVER
} Diagnosis;

// Asks the driver and traces a small program on it. `spec` is as for machine_probe.
void diagnosis_examine_machine(Diagnosis *diagnosis, const char *spec);
void diagnosis_add_arch(Diagnosis *diagnosis, unsigned arch);
size_t diagnosis_count_problems(const Diagnosis *diagnosis);
void diagnosis_free(Diagnosis *diagnosis);

void diagnosis_write_text(const Diagnosis *diagnosis, FILE *out);
void diagnosis_write_json(const Diagnosis *diagnosis, FILE *out);

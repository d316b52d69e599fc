// What a planted-fault program tells `devtrace selftest`, as lines on its standard output.
#pragma once

// Followed by the finding's kind, its kernel or "-", and the line of faults.c.
#define OUTCOME_PLANTED "planted "
// The mistake is one that CUDA lets pass, so a finding is due even with no error.
#define OUTCOME_SILENT "silent "
// Followed by the call that failed and its error.
#define OUTCOME_FAILED "failed "
// Followed by what the machine lacks.
#define OUTCOME_NEEDS "needs "
// Followed by the nanoseconds of one launch.
#define OUTCOME_COST "cost "

#define OUTCOME_NO_KERNEL "-"
#define OUTCOME_SOURCE "faults.c"

// The program's arguments other than a fault's name.
#define OUTCOME_LIST_COMMAND "list"
#define OUTCOME_COST_COMMAND "cost"
#define OUTCOME_START_COMMAND "start" // only initialises CUDA

// Ends the program unless `error` is 0.
void outcome_check(const char *call, int error);
// Ends the program successfully.
__attribute__((noreturn)) void outcome_needs(const char *what);

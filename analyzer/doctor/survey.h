// Collects the binaries that a user names, searching folders for files with GPU code.
#pragma once

#include <sys/types.h>

#include "analyzer/doctor/binary.h"

typedef struct {
  dev_t device;
  ino_t inode;
} FileIdentity;

// Zeroed, it is empty.
typedef struct {
  ARRAY(Binary) binaries; // a named file or folder with no GPU code is here with no modules
  ARRAY(char *) errors;   // a line for each file that could not be read
  ARRAY(FileIdentity) seen;
} Survey;

void survey_add(Survey *survey, const char *path);
void survey_free(Survey *survey);

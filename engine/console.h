// What `train` says on standard error: notes, and the errors that end it.
#pragma once

// EXIT_FAILURE is for a run that went wrong; this is for bad usage or a bad input file.
enum { EXIT_BAD_INPUT = 2 };

void console_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void console_fail(int status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

// Replaces the terminal's last line with a passing status, which any later message erases.
void console_status(const char *status);
void console_erase_status(void);

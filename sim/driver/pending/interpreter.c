// Lets the driver link while the interpreter is only a header. Every module is refused.
#include <stddef.h>
void *ptx_module_parse(const char *text, size_t size, unsigned *error) {
  (void)text, (void)size;
  error[0] = 3, error[1] = error[2] = 0;
  return NULL;
}
void ptx_kernel_at(void) {}
void ptx_kernel_count(void) {}
void ptx_kernel_find(void) {}
void ptx_kernel_prepare(void) {}
void ptx_module_free(void) {}
void ptx_module_target(void) {}
void ptx_run_free(void) {}
void ptx_run_new(void) {}
void ptx_run_step(void) {}
void ptx_variable_at(void) {}
void ptx_variable_count(void) {}
void ptx_variable_find(void) {}
void ptx_variable_initialize(void) {}

#include "sim/ptx/program.h"

enum { LEAST_SHARED_ALIGNMENT = 16 };

Function *ptx_program_function(Program *program, const Routine *routine) {
  Function *function = map_get_number(program->functions_by_address, routine->address);
  if (function)
    return function;
  function = ptx_pool_new(&program->pool, sizeof *function);
  *function = (Function){.routine = routine, .index = program->functions.count};
  map_put_number(program->functions_by_address, routine->address, function);
  POOL_PUSH(&program->pool, program->functions, function);
  return function;
}

static void decode_pending(Program *program, size_t *decoded, bool required) {
  while (*decoded < program->functions.count && !program->error) {
    Function *function = program->functions.items[(*decoded)++];
    ptx_decode_function(program, function);
    if (required)
      program->error = function->error;
  }
}

static void build(Program *program, const Routine *kernel) {
  program->functions_by_address = ptx_pool_map(&program->pool);
  program->constants = ptx_pool_map(&program->pool);
  program->shared_offsets = ptx_pool_map(&program->pool);
  program->dynamic_shared_alignment = LEAST_SHARED_ALIGNMENT;
  ptx_program_function(program, kernel);
  size_t decoded = 0;
  decode_pending(program, &decoded, true);
  // A pointer may name any function. Most are never called, so their errors wait until they are.
  if (program->calls_through_pointers) {
    ARRAY_EACH (symbol, kernel->unit->module->symbols)
      if ((*symbol)->routine && !(*symbol)->routine->is_kernel)
        ptx_program_function(program, (*symbol)->routine);
    decode_pending(program, &decoded, false);
  }
  program->dynamic_shared_start =
      align_up(program->resources.shared_bytes, program->dynamic_shared_alignment);
}

bool ptx_kernel_prepare(const PtxKernel *kernel, PtxResources *resources, PtxError *error) {
  Routine *routine = (Routine *)kernel;
  PtxModule *module = routine->unit->module;
  pthread_mutex_lock(&module->lock);
  if (!routine->program) {
    routine->program = ptx_pool_new(&module->pool, sizeof *routine->program);
    POOL_PUSH(&module->pool, module->programs, routine->program);
    build(routine->program, routine);
  }
  const Program *program = routine->program;
  pthread_mutex_unlock(&module->lock);
  if (program->error)
    *error = *program->error;
  else if (resources)
    *resources = program->resources;
  return !program->error;
}

#include "shim/kernels/kernels.h"

#include "shim/handles/devices.h"
#include "shim/lookup/driver.h"
#include "shim/support/table.h"

#include <stdlib.h>
#include <string.h>

static Table modules, kernels;

// Which modules and kernels are to go.
typedef struct {
  const Module *module;
  const Context *context;
} Doomed;

static bool is_doomed(const Module *module, const Doomed *doomed) {
  return module && (doomed->module ? module == doomed->module || module->library == doomed->module
                                   : module->context == doomed->context);
}

static void free_kernel(Kernel *kernel) {
  if (kernel)
    free(kernel->layout);
  free(kernel);
}

static bool take_kernel(void *value, const void *data) {
  Kernel *kernel = value;
  const Doomed *doomed = data;
  if (!is_doomed(kernel->module, doomed) && (doomed->module || kernel->context != doomed->context))
    return false;
  free_kernel(kernel);
  return true;
}

static bool take_module(void *value, const void *doomed) {
  Module *module = value;
  if (!is_doomed(module, doomed))
    return false;
  kept_image_release(&module->kept);
  free(module);
  return true;
}

static void remove_doomed(Doomed doomed) {
  table_remove_if(&kernels, take_kernel, &doomed);
  table_remove_if(&modules, take_module, &doomed);
}

void module_unloaded(uint64_t handle) {
  lock_take(LOCK_KERNELS);
  const Module *module = table_get(&modules, handle);
  if (module)
    remove_doomed((Doomed){.module = module});
  lock_release(LOCK_KERNELS);
}

void modules_end_with(const Context *context) {
  lock_take(LOCK_KERNELS);
  remove_doomed((Doomed){.context = context});
  lock_release(LOCK_KERNELS);
}

static void add_module(uint64_t handle, const Context *context, Module *library, KeptImage kept) {
  Module *module = malloc(sizeof *module);
  if (module)
    *module = (Module){.handle = handle, .context = context, .library = library, .kept = kept};
  lock_take(LOCK_KERNELS);
  bool added = module && !table_get(&modules, handle) && table_add(&modules, handle, module);
  lock_release(LOCK_KERNELS);
  if (!added) {
    kept_image_release(&kept);
    free(module);
  }
}

void module_loaded(uint64_t handle, const Context *context, KeptImage kept) {
  module_unloaded(handle);
  add_module(handle, context, NULL, kept);
}

void module_instance(uint64_t handle, const Context *context, uint64_t library) {
  add_module(handle, context, module_find(library), (KeptImage){0});
}

Module *module_find(uint64_t handle) {
  return table_find(&modules, LOCK_KERNELS, handle);
}

// A kernel that is already known under this name stays, as other threads may be launching it.
static Kernel *add_kernel(Kernel facts, const char *name) {
  size_t name_size = strlen(name) + 1;
  lock_take(LOCK_KERNELS);
  Kernel *kernel = table_get(&kernels, facts.handle);
  if (!kernel || strcmp(kernel->name, name) != 0) {
    free_kernel(table_remove(&kernels, facts.handle));
    if ((kernel = malloc(sizeof *kernel + name_size))) {
      *kernel = facts;
      kernel->waits = strstr(name, "nccl");
      kernel->on_hearsay = !facts.module;
      memcpy(kernel->name, name, name_size);
    }
    if (kernel && !table_add(&kernels, facts.handle, kernel)) {
      free(kernel);
      kernel = NULL;
    }
  }
  lock_release(LOCK_KERNELS);
  return kernel;
}

void kernel_looked_up(uint64_t handle, Module *module, const Context *context, const char *name) {
  add_kernel(
      (Kernel){.handle = handle, .module = module, .is_kernel = !context, .context = context},
      name);
}

static Kernel *adopt(uint64_t handle, const Context *current) {
  const char *name = NULL;
  void *owner = NULL;
  Kernel facts = {.handle = handle};
  if (DRIVER(function_name, &name, (void *)handle) == CUDA_SUCCESS) {
    (void)DRIVER(function_module, &owner, (void *)handle);
  } else if (DRIVER(kernel_name, &name, (void *)handle) == CUDA_SUCCESS) {
    facts.is_kernel = true;
    (void)DRIVER(kernel_library, &owner, (void *)handle);
  } else {
    return NULL;
  }
  facts.module = module_find((uintptr_t)owner);
  if (!facts.is_kernel)
    facts.context = facts.module && facts.module->context ? facts.module->context : current;
  return name ? add_kernel(facts, name) : NULL;
}

// Another kernel's layout would make the shim read arguments that are not there.
static bool handle_was_reused(const Kernel *kernel) {
  const char *name = NULL;
  CUresult result = kernel->is_kernel ? DRIVER(kernel_name, &name, (void *)kernel->handle)
                                      : DRIVER(function_name, &name, (void *)kernel->handle);
  return result == CUDA_SUCCESS ? name && strcmp(name, kernel->name) != 0
                                : result == CUDA_ERROR_INVALID_HANDLE;
}

Kernel *kernel_find(uint64_t handle, const Context *current) {
  Kernel *kernel = table_find(&kernels, LOCK_KERNELS, handle);
  if (kernel && !(kernel->on_hearsay && handle_was_reused(kernel)))
    return kernel;
  return handle && devices_ready ? adopt(handle, current) : NULL;
}

// The unified address space: which region holds an address, who may reach it, and where its bytes
// are. Device addresses lie in mappings that the host cannot touch.
//
// A kernel runs without the driver's lock but with the space's own. So it takes both locks to
// change a region's place or rights, and either to read them.
#pragma once

#include "sim/driver/backing.h"
#include "sim/driver/context.h"

enum {
  SPACE_READ = CU_MEM_ACCESS_FLAGS_PROT_READ,
  SPACE_READ_WRITE = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
};

typedef enum {
  REGION_DEVICE,   // cuMemAlloc, and a module's variables
  REGION_IMPORTED, // another process's, by IPC
  REGION_POOL,     // stream-ordered
  REGION_GRAPH,    // of a graph's allocation node
  REGION_MAPPED,   // cuMemMap
  REGION_MANAGED,  // from here on, the host can touch it too
  REGION_PINNED,
  REGION_REGISTERED,
} RegionKind;

typedef struct {
  Object object; // it is removed with its context, if it has one
  RegionKind kind;
  uint64_t id, start;
  uint64_t size;  // as asked for, which bounds copies
  uint64_t reach; // with its padding, which bounds kernels
  Device *device;
  Backing *backing; // NULL for registered memory
  unsigned flags;   // as given to the call that made it
  bool present;     // it has not been removed
  bool internal;    // not the program's to free
  bool sync_operations;
  unsigned char access[SIM_MAX_DEVICES]; // of pool, graph and mapped memory

  struct Pool *pool; // pool.c keeps these, for pool and graph memory
  bool allocated, owned_by_graph;
  uint64_t freed_in_stream;
  struct Operation *freed_by;

  int opened; // of imported memory: how many times
} Region;

bool space_start(void);
void space_lock(void);
void space_unlock(void);

// A region that is not yet in the space. It lasts until the entry point returns.
Region *space_new_region(RegionKind kind, Context *context, Device *device, Backing *backing,
                         uint64_t size) __attribute__((returns_nonnull));
// Adds a region at its `start`, or where that is 0, at a free device address.
CUresult space_add(Region *region);
// Both at once, with new backing: for device, pool, graph, managed and pinned memory.
CUresult space_allocate(RegionKind kind, Context *context, Device *device, uint64_t size,
                        Region **region);
// The same for the driver's own use, at addresses that the program is unlikely to have had.
CUresult space_allocate_internal(RegionKind kind, Context *context, uint64_t size, Region **region);
void space_remove(Region *region);
void space_remove_all(const Context *context);

// The region that holds an address, its padding included, or NULL.
Region *space_find(uint64_t address);
bool space_overlaps(uint64_t start, uint64_t size);
// The rights of a context's kernels: 0, SPACE_READ or SPACE_READ_WRITE.
unsigned space_access(const Region *region, const Context *context);
// Applies the descriptions that the program gave to a table of rights for memory on `owner`.
CUresult space_grant(unsigned char access[SIM_MAX_DEVICES], const Device *owner,
                     const CUmemAccessDesc *descriptions, size_t count);
char *space_bytes(const Region *region, uint64_t address);

// Whether an address was set aside for device memory, in use or not.
bool space_is_reserved(uint64_t address);
// Addresses for cuMemMap. `hint` may be 0; so is the result on failure.
uint64_t space_reserve(uint64_t size, uint64_t alignment, uint64_t hint);
bool space_unreserve(uint64_t start, uint64_t size);
bool space_within_reservation(uint64_t start, uint64_t size);

#include "tests/unit/sim/fixture.h"

#include <unistd.h>

enum { GRANULE = 2 * MIB };

static const CUmemAllocationProp on_first_device = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                                    .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};

static CUmemAccessDesc grant(int device, CUmemAccess_flags rights) {
  return (CUmemAccessDesc){{CU_MEM_LOCATION_TYPE_DEVICE, device}, rights};
}

// The outcome of a kernel that adds 1 to a word, in a context of its own that the fault may ruin.
static CUresult touch_from(int device, CUdeviceptr address) {
  CUcontext context;
  int one = 1;
  OK(cuCtxCreate_v2(&context, 0, device));
  OK(launch(load_kernel("add"), NULL, (void *[]){&address, &address, &one}));
  CUresult result = cuCtxSynchronize();
  OK(cuCtxDestroy_v2(context));
  return result;
}

static size_t free_bytes(void) {
  size_t size;
  OK(cuMemGetInfo_v2(&size, NULL));
  return size;
}

TEST(the_host_cannot_read_a_device_address) {
  int ends[2];
  assert_int_equal(pipe(ends), 0);
  assert_int_equal(write(ends[1], (void *)device_word(1), 1), -1);
  assert_int_equal(write(ends[1], (void *)pinned_word(), 1), 1);
  close(ends[0]);
  close(ends[1]);
}

TEST(a_freed_address_is_out_of_reach_and_then_reused) {
  CUdeviceptr first = device_word(1), second = device_word(2);
  assert_int_equal(second - first, 512);
  FAILS(cuMemFree_v2(first + 4), INVALID_VALUE);
  OK(cuMemFree_v2(first));
  FAILS(cuMemFree_v2(first), INVALID_VALUE);
  FAILS(touch_from(0, first), ILLEGAL_ADDRESS);
  assert_int_equal(device_word(3), first);
}

TEST(a_free_waits_for_the_work_before_it) {
  volatile int *result = pinned_word();
  CUdeviceptr word = device_word(0);
  for (int i = 0; i < 100; i++)
    OK(launch_add(NULL, word, word, 1));
  OK(launch_add(NULL, (uintptr_t)result, word, 0));
  OK(cuMemFree_v2(word));
  assert_int_equal(*result, 100);
}

TEST(memory_runs_out_and_comes_back) {
  CUdeviceptr most, more;
  assert_int_equal(free_bytes(), DEVICE_BYTES);
  OK(cuMemAlloc_v2(&most, DEVICE_BYTES - MIB));
  FAILS(cuMemAlloc_v2(&more, MIB + 1), OUT_OF_MEMORY);
  FAILS(cuMemAlloc_v2(&more, SIZE_MAX), OUT_OF_MEMORY);
  FAILS(cuMemAlloc_v2(&more, 0), INVALID_VALUE);
  OK(cuMemFree_v2(most));
  OK(cuMemAlloc_v2(&more, DEVICE_BYTES));
}

TEST(a_kernel_reaches_only_what_its_context_may) {
  static int pageable[2];
  CUdeviceptr managed, word = device_word(0);
  OK(cuMemAllocManaged(&managed, sizeof(int), CU_MEM_ATTACH_GLOBAL));
  OK(touch_from(1, managed));
  assert_int_equal(*(int *)managed, 1);
  OK(touch_from(1, (uintptr_t)pinned_word()));
  FAILS(touch_from(1, word), ILLEGAL_ADDRESS);
  FAILS(touch_from(0, word + 1), MISALIGNED_ADDRESS);
  FAILS(touch_from(0, (uintptr_t)pageable), ILLEGAL_ADDRESS);
  OK(cuMemHostRegister_v2(pageable, sizeof pageable, 0));
  FAILS(cuMemHostRegister_v2(pageable + 1, sizeof(int), 0), HOST_MEMORY_ALREADY_REGISTERED);
  OK(touch_from(0, (uintptr_t)pageable));
  assert_int_equal(pageable[0], 1);
  OK(cuMemHostUnregister(pageable));
  FAILS(cuMemHostUnregister(pageable), HOST_MEMORY_NOT_REGISTERED);
}

TEST(peer_access_goes_one_way_until_it_is_disabled) {
  CUdeviceptr word = device_word(1);
  OK(cuCtxSetCurrent(contexts[1]));
  OK(cuCtxEnablePeerAccess(contexts[0], 0));
  FAILS(cuCtxEnablePeerAccess(contexts[0], 0), PEER_ACCESS_ALREADY_ENABLED);
  OK(launch_add(NULL, word, word, 1));
  assert_int_equal(read_word(word), 2);
  FAILS(touch_from(0, device_word(0)), ILLEGAL_ADDRESS);
  OK(cuCtxDisablePeerAccess(contexts[0]));
  OK(launch_add(NULL, word, word, 1));
  FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

TEST(copies_and_fills_stay_within_one_allocation) {
  char host[8] = {0};
  CUdeviceptr word = device_word(1), freed = device_word(2);
  OK(cuMemFree_v2(freed));
  FAILS(cuMemcpyHtoD_v2(word + 1, host, 4), INVALID_VALUE);
  FAILS(cuMemcpyDtoH_v2(host, word, 5), INVALID_VALUE);
  FAILS(cuMemcpyDtoH_v2(host, word, SIZE_MAX), INVALID_VALUE);
  FAILS(cuMemcpyHtoD_v2((uintptr_t)host, host, 4), INVALID_VALUE);
  FAILS(cuMemcpy(word, freed, 4), INVALID_VALUE);
  FAILS(cuMemsetD32_v2(word, 0, 2), INVALID_VALUE);
  FAILS(cuMemsetD16_v2(word + 1, 0, 1), INVALID_VALUE);
  OK(cuMemcpyHtoD_v2(0, NULL, 0));
  assert_int_equal(read_word(word), 1);
}

TEST(a_pageable_source_is_read_at_the_call_and_a_pinned_one_in_its_turn) {
  CUdeviceptr early = device_word(0), late = device_word(0);
  volatile int *pinned = pinned_word(), *gate = hold(NULL);
  int pageable = *pinned = 1;
  OK(cuMemcpyHtoDAsync_v2(early, &pageable, sizeof(int), NULL));
  OK(cuMemcpyHtoDAsync_v2(late, (void *)pinned, sizeof(int), NULL));
  *(volatile int *)&pageable = *pinned = 2;
  *gate = 1;
  assert_int_equal(read_word(early), 1);
  assert_int_equal(read_word(late), 2);
}

TEST(planes_and_boxes_follow_their_pitches) {
  CUdeviceptr box;
  size_t pitch;
  OK(cuMemAllocPitch_v2(&box, &pitch, 6, 4, 4));
  OK(cuMemsetD2D16_v2(box, pitch, 'a' | 'b' << 8, 3, 4));
  CUDA_MEMCPY2D plane = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                         .srcHost = "12.34.",
                         .srcPitch = 3,
                         .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                         .dstDevice = box,
                         .dstPitch = pitch,
                         .dstXInBytes = 1,
                         .dstY = 1,
                         .WidthInBytes = 2,
                         .Height = 2};
  OK(cuMemcpy2D_v2(&plane));
  plane.dstY = 3;
  FAILS(cuMemcpy2D_v2(&plane), INVALID_VALUE);
  char text[17] = {0};
  CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                        .srcDevice = box,
                        .srcPitch = pitch,
                        .srcHeight = 2,
                        .dstMemoryType = CU_MEMORYTYPE_HOST,
                        .dstHost = text,
                        .dstPitch = 4,
                        .dstHeight = 2,
                        .WidthInBytes = 4,
                        .Height = 2,
                        .Depth = 2};
  OK(cuMemcpy3D_v2(&copy));
  assert_string_equal(text, "ababa12ba34babab");
}

TEST(a_batch_is_made_whole_or_not_at_all) {
  CUdeviceptr targets[] = {device_word(0), device_word(0)};
  OK(cuCtxSetCurrent(contexts[1]));
  CUdeviceptr sources[] = {device_word(1), device_word(2)};
  CUstream stream = new_stream(0);
  CUmemcpyAttributes attributes = {CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
  size_t sizes[] = {4, 5}, first = 0, failed;
  FAILS(cuMemcpyBatchAsync(targets, sources, sizes, 2, &attributes, &first, 1, &failed, stream),
        INVALID_VALUE);
  assert_int_equal(failed, 1);
  assert_int_equal(read_word(targets[0]), 0);
  sizes[1] = 4;
  OK(cuMemcpyBatchAsync(targets, sources, sizes, 2, &attributes, &first, 1, &failed, stream));
  assert_int_equal(read_word(targets[1]), 2);
  OK(cuMemcpyPeer(targets[1], contexts[0], sources[0], contexts[1], 4));
  assert_int_equal(read_word(targets[1]), 1);
}

TEST(pointers_are_described) {
  OK(cuCtxSetCurrent(contexts[1]));
  CUdeviceptr word = device_word(0), start;
  int type, device;
  size_t size;
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  OK(cuPointerGetAttributes(2, asked, (void *[]){&type, &device}, word + 3));
  assert_true(type == CU_MEMORYTYPE_DEVICE && device == 1);
  OK(cuPointerGetAttributes(2, asked, (void *[]){&type, &device}, (uintptr_t)&size));
  assert_true(type == 0 && device == CU_DEVICE_INVALID);
  FAILS(cuPointerGetAttribute(&type, asked[0], (uintptr_t)&size), INVALID_VALUE);
  OK(cuPointerGetAttribute(&type, asked[0], (uintptr_t)pinned_word()));
  assert_int_equal(type, CU_MEMORYTYPE_HOST);
  OK(cuMemGetAddressRange_v2(&start, &size, word + 3));
  assert_true(start == word && size == sizeof(int));
}

TEST(a_pool_reuses_a_block_in_its_stream_and_gives_it_back_at_a_synchronisation) {
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING), other = new_stream(CU_STREAM_NON_BLOCKING);
  CUdeviceptr block, elsewhere, again;
  volatile int *gate = hold(stream);
  OK(cuMemAllocAsync(&block, MIB, stream));
  OK(launch_add(stream, block, block, 1));
  OK(cuMemFreeAsync(block, stream));
  FAILS(cuMemFreeAsync(block, stream), INVALID_VALUE);
  OK(cuMemAllocAsync(&elsewhere, MIB, other));
  OK(cuMemAllocAsync(&again, MIB, stream));
  assert_true(elsewhere != block && again == block);
  OK(cuMemFreeAsync(again, stream));
  OK(cuMemFreeAsync(elsewhere, other));
  *gate = 1;
  OK(cuCtxSynchronize());
  FAILS(touch_from(0, block), ILLEGAL_ADDRESS);
}

TEST(a_pool_has_its_own_access_threshold_and_limit) {
  CUmemoryPool pool;
  CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = on_first_device.location,
                               .maxSize = GRANULE};
  CUdeviceptr block, extra;
  uint64_t threshold = UINT64_MAX, reserved;
  OK(cuMemPoolCreate(&pool, &properties));
  OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  OK(cuMemAllocFromPoolAsync(&block, MIB, pool, NULL));
  FAILS(cuMemAllocFromPoolAsync(&extra, GRANULE, pool, NULL), OUT_OF_MEMORY);
  FAILS(touch_from(1, block), ILLEGAL_ADDRESS);
  CUmemAccessDesc access = grant(1, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  OK(cuMemPoolSetAccess(pool, &access, 1));
  OK(touch_from(1, block));
  OK(cuMemFree_v2(block));
  OK(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved));
  assert_int_equal(reserved, MIB);
  OK(cuMemPoolDestroy(pool));
  assert_int_equal(free_bytes(), DEVICE_BYTES);
}

TEST(mapped_memory_needs_a_grant_and_outlives_its_handle) {
  CUdeviceptr start;
  CUmemGenericAllocationHandle memory;
  OK(cuMemAddressReserve(&start, 2 * GRANULE, 0, 0, 0));
  FAILS(cuMemCreate(&memory, MIB, &on_first_device, 0), INVALID_VALUE);
  OK(cuMemCreate(&memory, GRANULE, &on_first_device, 0));
  OK(cuMemMap(start, GRANULE, 0, memory, 0));
  OK(cuMemMap(start + GRANULE, GRANULE, 0, memory, 0));
  FAILS(cuMemMap(start, GRANULE, 0, memory, 0), INVALID_VALUE);
  OK(cuMemRelease(memory));
  FAILS(touch_from(0, start), ILLEGAL_ADDRESS);
  CUmemAccessDesc access[] = {grant(0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE),
                              grant(1, CU_MEM_ACCESS_FLAGS_PROT_READ)};
  OK(cuMemSetAccess(start, 2 * GRANULE, access, 2));
  OK(cuMemcpyHtoD_v2(start + GRANULE - sizeof(int), (int[]){5, 6}, 2 * sizeof(int)));
  OK(touch_from(0, start));
  FAILS(touch_from(1, start), ILLEGAL_ADDRESS);
  assert_int_equal(read_word(start + GRANULE), 7);
  FAILS(cuMemAddressFree(start, 2 * GRANULE), INVALID_VALUE);
  OK(cuMemUnmap(start, 2 * GRANULE));
  OK(cuMemAddressFree(start, 2 * GRANULE));
  assert_int_equal(free_bytes(), DEVICE_BYTES);
}

TEST(exported_memory_is_the_same_memory_when_imported) {
  CUmemAllocationProp shareable = on_first_device;
  shareable.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  CUmemGenericAllocationHandle memory[2];
  CUmemAccessDesc access = grant(0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  CUdeviceptr start;
  int file;
  OK(cuMemCreate(&memory[0], GRANULE, &shareable, 0));
  OK(cuMemExportToShareableHandle(&file, memory[0], shareable.requestedHandleTypes, 0));
  OK(cuMemImportFromShareableHandle(&memory[1], (void *)(intptr_t)file,
                                    shareable.requestedHandleTypes));
  close(file);
  OK(cuMemAddressReserve(&start, 2 * GRANULE, 0, 0, 0));
  for (int i = 0; i < 2; i++) {
    OK(cuMemMap(start + i * GRANULE, GRANULE, 0, memory[i], 0));
    OK(cuMemRelease(memory[i]));
  }
  OK(cuMemSetAccess(start, 2 * GRANULE, &access, 1));
  OK(cuMemsetD32_v2(start, 8, 1));
  assert_int_equal(read_word(start + GRANULE), 8);
  OK(cuMemUnmap(start, 2 * GRANULE));
  OK(cuMemAddressFree(start, 2 * GRANULE));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      DRIVER_TEST(the_host_cannot_read_a_device_address),
      DRIVER_TEST(a_freed_address_is_out_of_reach_and_then_reused),
      DRIVER_TEST(a_free_waits_for_the_work_before_it),
      DRIVER_TEST(memory_runs_out_and_comes_back),
      DRIVER_TEST(a_kernel_reaches_only_what_its_context_may),
      DRIVER_TEST(peer_access_goes_one_way_until_it_is_disabled),
      DRIVER_TEST(copies_and_fills_stay_within_one_allocation),
      DRIVER_TEST(a_pageable_source_is_read_at_the_call_and_a_pinned_one_in_its_turn),
      DRIVER_TEST(planes_and_boxes_follow_their_pitches),
      DRIVER_TEST(a_batch_is_made_whole_or_not_at_all),
      DRIVER_TEST(pointers_are_described),
      DRIVER_TEST(a_pool_reuses_a_block_in_its_stream_and_gives_it_back_at_a_synchronisation),
      DRIVER_TEST(a_pool_has_its_own_access_threshold_and_limit),
      DRIVER_TEST(mapped_memory_needs_a_grant_and_outlives_its_handle),
      DRIVER_TEST(exported_memory_is_the_same_memory_when_imported),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}

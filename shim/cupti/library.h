// Finds NVIDIA's CUPTI at run time, and the functions of it that the shim calls.
#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>
#include <stdbool.h>

#define CUPTI_FUNCTIONS(F)                            \
  F(version, cuptiGetVersion)                         \
  F(result_name, cuptiGetResultString)                \
  F(clock, cuptiGetTimestamp)                         \
  F(subscribe, cuptiSubscribe)                        \
  F(unsubscribe, cuptiUnsubscribe)                    \
  F(callback_name, cuptiGetCallbackName)              \
  F(enable_callback, cuptiEnableCallback)             \
  F(node_id, cuptiGetGraphNodeId)                     \
  F(register_buffers, cuptiActivityRegisterCallbacks) \
  F(enable, cuptiActivityEnable)                      \
  F(disable, cuptiActivityDisable)                    \
  F(flush, cuptiActivityFlushAll)                     \
  F(next_record, cuptiActivityGetNextRecord)          \
  F(dropped, cuptiActivityGetNumDroppedRecords)

typedef struct {
#define CUPTI_FIELD(field, symbol) __typeof__(symbol) *(field);
  CUPTI_FUNCTIONS(CUPTI_FIELD)
#undef CUPTI_FIELD
  const char *path;
  uint32_t api_version;
} CuptiLibrary;

extern CuptiLibrary cupti;

// Fills `cupti`, from the program's own copy if it has one. On failure it has told the user why.
bool cupti_library_load(void);

// Tells the user, now and in the report, why the run goes on without CUPTI.
void cupti_give_up(const char *format, ...) __attribute__((format(printf, 1, 2)));

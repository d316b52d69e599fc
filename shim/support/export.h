// Marks the few functions that the host can see.
#pragma once

#define EXPORTED __attribute__((visibility("default")))

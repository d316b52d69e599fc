// The little of Protocol Buffers' wire format that writing a Perfetto trace takes.
#pragma once

#include "base/text.h"

void protobuf_number(Text *message, int field, uint64_t number);
void protobuf_fixed64(Text *message, int field, uint64_t number);
// Any bytes may be given: what is not printable UTF-8 becomes \xNN.
void protobuf_string(Text *message, int field, const char *text);
// Leaves `inner` empty, for the next message.
void protobuf_message(Text *message, int field, Text *inner);

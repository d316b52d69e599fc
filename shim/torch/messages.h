// Tells PyTorch's refusals from its other errors, by their words.
#pragma once

// "device", "dtype", "either" (of those two), "memory", or NULL for any other message.
const char *messages_classify(const char *message);

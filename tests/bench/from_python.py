"""Runs bench_calls from under 32 Python frames. usage: from_python.py LIBRARY ARGUMENT..."""

import ctypes
import os
import sys

FRAMES = 32


def descend(frames):
    if frames > 1:
        return descend(frames - 1)
    words = [os.fsencode(word) for word in sys.argv[1:]]
    return ctypes.CDLL(sys.argv[1]).main(len(words), (ctypes.c_char_p * len(words))(*words))


sys.exit(descend(FRAMES - 1))

"""Says so when the program asked for CUDA and was told that there is none."""

import os
import sys

from . import native, notes, stacks


def cuda_absent() -> bool:
    """PyTorch has just counted no CUDA device. Returns whether that was worth a notice.

    PyTorch asks for itself in every run, and libraries ask as they are imported. Neither shows
    that the program wanted a GPU.
    """
    stack = stacks.places(stacks.outward(sys._getframe(0).f_back))
    if len(stack) < 2 or stack[0].function != "is_available" or stack[1].is_in_torch(""):
        return False
    importing = any(frame.file.startswith("<frozen importlib") for frame in stack)
    if importing and stacks.is_library(stack[1].file):
        return False
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cause = "" if visible is None else f' (CUDA_VISIBLE_DEVICES is "{visible}")'
    native.notice(
        notes.storable(
            f"CUDA failed to start{cause}: torch.cuda.is_available() was False at "
            f"{stacks.user_frame(stack)}, so work meant for a GPU fell back to the CPU"
        )
    )
    return True

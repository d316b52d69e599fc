"""One rank of a job on the simulator. The rank that the argument names writes past its buffer."""

import ctypes
import os
import sys
import time

import torch.distributed as group

group.init_process_group("gloo")
cuda = ctypes.CDLL("libcuda.so.1")
context, buffer = ctypes.c_void_p(), ctypes.c_uint64()
assert cuda.cuInit(0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), int(os.environ["LOCAL_RANK"])) == 0
assert cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuMemAlloc_v2(ctypes.byref(buffer), ctypes.c_size_t(64)) == 0
group.barrier()
if group.get_rank() == int(sys.argv[1]):
    assert cuda.cuMemsetD8_v2(buffer, 0, ctypes.c_size_t(1 << 20)) == 0  # the overrun
time.sleep(600)

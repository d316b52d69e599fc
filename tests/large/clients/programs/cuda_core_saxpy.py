"""Launches a kernel with cuda.core, on pool memory, directly and from a captured graph."""

import sys

import numpy as np
from cuda.core import (
    Device,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    Program,
    ProgramOptions,
    launch,
)

COUNT, REPLAYS = 1000, 3
SOURCE = """
template <typename T> __global__ void saxpy(T factor, const T *x, T *y, size_t count) {
  size_t index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count)
    y[index] += factor * x[index];
}
"""

device = Device()
device.set_current()
stream = device.create_stream()
program = Program(SOURCE, "c++", ProgramOptions(arch=f"compute_{device.arch}"))
saxpy = program.compile("ptx", name_expressions=["saxpy<float>"]).get_kernel("saxpy<float>")
config = LaunchConfig(grid=(COUNT + 127) // 128, block=128)

pinned = LegacyPinnedMemoryResource().allocate(4 * COUNT)
host = np.from_dlpack(pinned).view(np.float32)
host[:] = values = np.arange(COUNT, dtype=np.float32)
x, y = (device.allocate(4 * COUNT, stream=stream) for _ in range(2))
x.copy_from(pinned, stream=stream)
y.copy_from(pinned, stream=stream)

source = values.ctypes.data if "mistake" in sys.argv else x
launch(stream, config, saxpy, np.float32(2), source, y, np.uint64(COUNT))  # the mistake

builder = device.create_graph_builder().begin_building()
launch(builder, config, saxpy, np.float32(1), x, y, np.uint64(COUNT))
graph = builder.end_building().complete()
for _ in range(REPLAYS):
    graph.launch(stream)

y.copy_to(pinned, stream=stream)
x.close(stream)
y.close(stream)
stream.sync()
np.testing.assert_array_equal(host, (3 + REPLAYS) * values)
print("right")

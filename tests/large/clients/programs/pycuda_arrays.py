"""A kernel of our own and two that PyCUDA generates, checked against NumPy."""

import sys

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import driver, gpuarray
from pycuda.compiler import SourceModule

COUNT = 1000
module = SourceModule("""
__constant__ float factor;

__global__ void scale(float *scaled, const float *values, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count)
    scaled[index] = factor * values[index];
}
""")
scale = module.get_function("scale")
driver.memcpy_htod(module.get_global("factor")[0], np.float32(3))

values = np.arange(COUNT, dtype=np.float32)
on_device = gpuarray.to_gpu(values)  # the origin
scaled = gpuarray.empty_like(on_device)
if "mistake" in sys.argv:
    on_device.gpudata.free()  # the free
source = np.uintp(on_device.ptr)
scale(scaled, source, np.int32(COUNT), block=(128, 1, 1), grid=(8, 1))  # the mistake
np.testing.assert_array_equal(scaled.get(), 3 * values)
assert gpuarray.sum(scaled + on_device).get() == 4 * values.sum()
print("right")

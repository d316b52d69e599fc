"""A tiled matrix product, a histogram and a reduction in Numba, checked against NumPy."""

import sys

import numpy as np
from numba import cuda, float32

TILE, SIZE, BINS = 8, 24, 16


@cuda.jit
def multiply(left, right, product):
    left_tile = cuda.shared.array((TILE, TILE), float32)
    right_tile = cuda.shared.array((TILE, TILE), float32)
    row, column = cuda.grid(2)
    down, across = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, left.shape[1], TILE):
        left_tile[down, across] = left[row, start + across]
        right_tile[down, across] = right[start + down, column]
        cuda.syncthreads()
        for term in range(TILE):
            total += left_tile[down, term] * right_tile[term, across]
        cuda.syncthreads()
    product[row, column] = total


@cuda.jit
def count(values, bins):
    for index in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        cuda.atomic.add(bins, values[index], 1)


random = np.random.default_rng(1)
left, right = random.normal(size=(2, SIZE, SIZE)).astype(np.float32)
stream = cuda.stream()
operands = [cuda.to_device(matrix, stream) for matrix in (left, right)]
product = cuda.device_array((SIZE, SIZE), np.float32, stream=stream)
multiply[(SIZE // TILE, SIZE // TILE), (TILE, TILE), stream](*operands, product)
result = product.copy_to_host(stream=stream)
stream.synchronize()
np.testing.assert_allclose(result, left @ right, atol=1e-5)

values = random.integers(BINS, size=5000)
with cuda.gpus[1 if "mistake" in sys.argv else 0]:
    on_device = cuda.to_device(values)  # the origin
bins = cuda.managed_array(BINS, np.int32)
bins[:] = 0
count[4, 64](on_device, bins)  # the mistake
cuda.synchronize()
np.testing.assert_array_equal(bins, np.bincount(values))

assert cuda.reduce(lambda one, other: one + other)(on_device) == values.sum()
print("right")

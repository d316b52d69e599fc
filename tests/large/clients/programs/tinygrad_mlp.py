"""Trains an MLP with TinyJit, and prints each step's loss.

usage: tinygrad_mlp.py GPUS [mistake]
"""

import json
import sys

import numpy as np
from tinygrad import Context, Device, Tensor, TinyJit, nn

STEPS, BATCH, INPUTS, HIDDEN, OUTPUTS = 6, 16, 8, 16, 4

gpus, mistake = int(sys.argv[1]), "mistake" in sys.argv
devices = tuple(f"{Device.DEFAULT}:{index}" for index in range(gpus))
random = np.random.default_rng(1)


def place(array, axis=None):
    tensor = Tensor(array.astype(np.float32))
    return (tensor.shard(devices, axis) if gpus > 1 else tensor).realize()


first = place(random.normal(0, 0.5, (INPUTS, HIDDEN)))
second = place(random.normal(0, 0.5, (HIDDEN, OUTPUTS)))
optimizer = nn.optim.SGD([first, second], lr=0.05)


@TinyJit
def step(inputs, targets):
    optimizer.zero_grad()
    loss = ((inputs @ first).relu() @ second - targets).square().mean().backward()
    return loss.realize(*optimizer.schedule_step())


losses = []
with Context(TRAINING=1):
    for index in range(STEPS):
        batch = random.normal(0, 1, (BATCH, INPUTS)).astype(np.float32)
        inputs, targets = place(batch, 0), place(np.tanh(batch[:, :OUTPUTS]), 0)
        if mistake and index == STEPS - 1:
            inputs = Tensor.from_blob(batch.ctypes.data, batch.shape, dtype="float32").realize()
        loss = step(inputs, targets)  # the mistake
        losses.append(loss.item())
print(json.dumps(losses))

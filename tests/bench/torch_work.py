"""The PyTorch programs that pytorch.py measures. usage: torch_work.py WORK STEPS

Prints the loop's CPU time, and the resident size after each tenth of the steps, as JSON.
"""

import json
import os
import sys
import time
from pathlib import Path

import torch
from torch import nn


def operations():
    """Nothing but overhead: each operation makes a tensor of 16 numbers."""
    x, y = torch.ones(4, 4), torch.ones(4, 4)
    return lambda: ((x + y).relu() * y).mm(x).view(16).sum()


def training(model, shape):
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        optimizer.zero_grad()
        model(torch.randn(shape).float()).square().mean().backward()
        optimizer.step()

    return step


def transformer():
    layer = nn.TransformerEncoderLayer(128, 4, 256, batch_first=True)
    return training(nn.TransformerEncoder(layer, 2), (8, 32, 128))


def linear():
    return training(nn.Linear(4, 4), (2, 4))


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


torch.set_num_threads(1)
torch.manual_seed(0)
step = {work.__name__: work for work in (operations, transformer, linear)}[sys.argv[1]]()
step()
start, sizes = time.process_time_ns(), []
for _ in range(10):
    for _ in range(int(sys.argv[2]) // 10):
        step()
    sizes.append(resident_bytes())
print(json.dumps({"loop_ns": time.process_time_ns() - start, "resident": sizes}))

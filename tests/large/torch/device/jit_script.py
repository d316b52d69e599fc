"""Restores torch.jit.script, which PyTorch Geometric 2.8 calls on import and 2.16 has dropped."""

import torch

if not hasattr(torch.jit, "script"):
    torch.jit.script = torch.jit._script.script

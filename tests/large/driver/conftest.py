"""NVIDIA's user-mode drivers, with their headers. They load with no GPU, and see none here."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import environment


@dataclass
class Cuda:
    folder: Path
    version: int
    release: str

    @property
    def driver(self):
        return self.folder / "cuda-compat/libcuda.so.1"

    @property
    def include(self):
        return self.folder / "targets/x86_64-linux/include"

    @property
    def libraries(self):
        return self.folder / "targets/x86_64-linux/lib"

    @property
    def env(self):
        return {"LD_LIBRARY_PATH": self.driver.parent, "CUDA_VISIBLE_DEVICES": ""}


RELEASES = {"cuda12": (12090, "575.57.08"), "cuda13": (13020, "595.45.04")}


@pytest.fixture(scope="session", params=RELEASES)
def cuda(request):
    return Cuda(environment(request.param), *RELEASES[request.param])

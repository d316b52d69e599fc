"""The wheel's build backend: scikit-build-core, and NVIDIA's wheels where there is no nvcc."""

import importlib
import os
import shutil
import sys
from pathlib import Path
from typing import Any

BACKEND = importlib.import_module("scikit_build_core.build")
CUDA_WHEELS = Path(__file__).resolve().parent.parent / "scripts/lib/cuda-wheels.txt"


def __getattr__(hook: str) -> Any:
    return getattr(BACKEND, hook)


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    needed: list[str] = BACKEND.get_requires_for_build_wheel(config_settings)
    if shutil.which("nvcc"):
        return needed
    lines = CUDA_WHEELS.read_text().splitlines()
    return needed + [line for line in lines if line and not line.startswith("#")]


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    # Last on PATH, so that a toolkit's nvcc wins.
    folders = [Path(entry, "nvidia/cu13/bin") for entry in sys.path]
    found = [str(folder) for folder in folders if (folder / "nvcc").exists()]
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), *found])
    name: str = BACKEND.build_wheel(wheel_directory, config_settings, metadata_directory)
    return name

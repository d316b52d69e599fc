"""The wheel's build backend: scikit-build-core, and NVIDIA's wheels where no nvcc works."""

import importlib
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

BACKEND = importlib.import_module("scikit_build_core.build")
CUDA_WHEELS = Path(__file__).resolve().parent.parent / "scripts/lib/cuda-wheels.txt"


def __getattr__(hook: str) -> Any:
    return getattr(BACKEND, hook)


def has_working_nvcc() -> bool:
    try:
        return subprocess.run(["nvcc", "--version"], capture_output=True).returncode == 0
    except OSError:
        return False


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    needed: list[str] = BACKEND.get_requires_for_build_wheel(config_settings)
    if has_working_nvcc():
        return needed
    lines = CUDA_WHEELS.read_text().splitlines()
    return needed + [line for line in lines if line and not line.startswith("#")]


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    if not has_working_nvcc():
        folders = [Path(entry, "nvidia/cu13/bin") for entry in sys.path]
        found = [str(folder) for folder in folders if (folder / "nvcc").exists()]
        os.environ["PATH"] = os.pathsep.join([*found, *os.get_exec_path()])
    name: str = BACKEND.build_wheel(wheel_directory, config_settings, metadata_directory)
    return name

"""The wheel's build backend: scikit-build-core, and NVIDIA's wheels where there is no nvcc."""

import importlib
import shutil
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

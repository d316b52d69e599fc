"""What running third-party clients on the simulator takes."""

import re

from harness import SIM, environment

# The clients' toolkit is 12.9.
SPEC = "driver=12090"


def python():
    return environment("clients") / "bin/python"


def numba_variables():
    return {"CUDA_HOME": environment("clients"), "NUMBA_CUDA_DRIVER": SIM / "libcuda.so.1"}


def simulator_counts(process):
    """What the simulator printed under `stats=1`."""
    (line,) = re.findall(r"stats: (.*)", process.stderr)
    return {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", line)}

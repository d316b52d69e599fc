"""devtrace doctor against NVIDIA's cuobjdump, on cuBLAS and PyTorch."""

import json
import re
from collections import Counter

import pytest
from harness import DEVTRACE, environment, run


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("toolkit", "lib/libcublas.so.13"), ("torch", "lib/*/*/torch/lib/libtorch_cuda.so")],
)
def test_the_images_are_those_that_cuobjdump_lists(name, pattern):
    toolkit = environment("toolkit")
    (library,) = environment(name).glob(pattern)
    listing = run(toolkit / "bin/cuobjdump", "--list-elf", "--list-ptx", library).stdout
    expected = Counter(re.findall(r"sm_(\w+)\.(cubin|ptx)$", listing, re.MULTILINE))

    process = run(DEVTRACE, "doctor", "--arch", "sm_89", "--format", "json", library)
    found = Counter()
    for name, count in json.loads(process.stdout)["files"][0]["images"].items():
        kind, arch = name.partition(":")[0].split("_")
        # cuobjdump leaves the family suffix out of a cubin's name.
        found[(arch.rstrip("f"), "cubin") if kind == "sm" else (arch, "ptx")] += count
    assert sum(expected.values()) > 1000
    assert found == expected
    assert process.returncode == 0

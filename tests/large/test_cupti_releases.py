"""--cupti with NVIDIA's real CUPTI, and with a stand-in built from the headers of each release."""

import re
import sys

import harness
import pytest
from cupti_cases import (  # noqa: F401
    PROGRAM,
    test_completion_picks_the_node_that_faulted,
    test_each_kernel_and_copy_is_joined_to_its_call,
    test_launches_that_bypass_the_shim_are_noted,
    test_the_nodes_of_a_graph_are_told_apart_at_each_launch,
)


@pytest.fixture(scope="module", params=["cuda12", "cuda13"])
def release(request):
    return harness.environment(request.param) / "targets/x86_64-linux"


@pytest.fixture(scope="module")
def double(release, tmp_path_factory):
    library = tmp_path_factory.mktemp("double") / "libcupti.so"
    source = harness.ROOT / "tests/cupti/double.c"
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-isystem", release / "include"]
    built = harness.run("cc", *flags, source, "-o", library, "-ldl", "-lpthread")
    assert built.returncode == 0, built.stderr
    return library


@pytest.mark.parametrize("variable", ["DEVTRACE_CUPTI_LIBRARY", "LD_PRELOAD"])
def test_the_real_cupti_refuses_the_simulator_and_the_run_goes_on(tmp_path, release, variable):
    library = release / "lib/libcupti.so"
    command = [PROGRAM, "each_kind_of_work", "faulty"]
    traced = harness.trace(tmp_path, *command, options=["--cupti"], env={variable: library})
    assert [finding["kind"] for finding in traced.findings] == ["illegal-instruction"]
    reasons = r"refused cuptiSubscribe with CUPTI_ERROR_|needs NVIDIA's own driver"
    assert re.search(rf"--cupti: {re.escape(str(library))} ({reasons})", traced.process.stderr)


def test_nvidias_driver_is_not_taken_for_one_that_crashes_cupti(release):
    ask = "import ctypes as c, sys; none = bytes(16); table = c.c_void_p(); "
    ask += "print(c.CDLL(sys.argv[1]).cuGetExportTable(c.byref(table), none))"
    answer = harness.run(sys.executable, "-c", ask, release.parents[1] / "cuda-compat/libcuda.so.1")
    assert answer.stdout == "1\n"

"""--cupti with NVIDIA's real CUPTI, and with a stand-in built from the headers of each release."""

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


def goes_on(folder, variables, launcher=()):
    """Traces a fault, which must be found as ever, and returns what was printed."""
    command = [*launcher, PROGRAM, "each_kind_of_work", "faulty"]
    traced = harness.trace(folder, *command, options=["--cupti"], env=variables)
    assert [finding["kind"] for finding in traced.findings] == ["illegal-instruction"]
    return traced.process.stderr


@pytest.mark.parametrize("variable", ["DEVTRACE_CUPTI_LIBRARY", "LD_PRELOAD"])
def test_the_real_cupti_is_loaded_but_not_started_on_the_simulator(tmp_path, release, variable):
    library = release / "lib/libcupti.so"
    assert f"--cupti: {library} needs NVIDIA's own driver" in goes_on(tmp_path, {variable: library})


def test_the_real_cupti_refuses_and_the_run_goes_on(tmp_path):
    # With this the shim takes the simulator for NVIDIA's driver, and only CUPTI knows better.
    (tmp_path / "tables.c").write_text("int cuGetExportTable(void *a, void *b) { return 1; }")
    harness.run("cc", "-shared", "-fPIC", "tables.c", "-o", "tables.so", cwd=tmp_path, check=True)
    library = harness.environment("cuda12") / "targets/x86_64-linux/lib/libcupti.so"
    command = ["env", f"LD_PRELOAD={harness.SHIM}:{tmp_path}/tables.so"]
    printed = goes_on(tmp_path, {"DEVTRACE_CUPTI_LIBRARY": library}, command)
    assert f"--cupti: {library} refused cuptiSubscribe with CUPTI_ERROR_" in printed


def test_nvidias_driver_is_not_taken_for_one_that_crashes_cupti(release):
    ask = "import ctypes as c, sys; none = bytes(16); table = c.c_void_p(); "
    ask += "print(c.CDLL(sys.argv[1]).cuGetExportTable(c.byref(table), none))"
    answer = harness.run(sys.executable, "-c", ask, release.parents[1] / "cuda-compat/libcuda.so.1")
    assert answer.stdout == "1\n"

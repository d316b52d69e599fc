"""The shim and the simulator under ThreadSanitizer, with the ordinary recorder."""

import pytest
from harness import BUILD, DEVTRACE, run
from workload import memsets_in, result_in

SANITIZED = BUILD.with_name(f"{BUILD.name}-thread")
LOADS = {
    "each=300 background=64 launches=200 allocations=200 join": 64 * 300,
    "each=3 short-threads=1000": 3000,
    "each=3000 background=4 forks=20 join": 12000,
}


def test_the_shim_is_watched():
    assert "__tsan_write8" in run("nm", "-D", SANITIZED / "lib/libdevtrace.so").stdout


@pytest.mark.parametrize("steps", LOADS)
def test_threads_do_not_race(tmp_path, steps):
    variables = [
        f"LD_PRELOAD={SANITIZED}/lib/libdevtrace.so",
        f"LD_LIBRARY_PATH={SANITIZED}/lib/devtrace/sim",
    ]
    # Only the workload has the sanitizer's runtime, which needs a fixed layout of addresses.
    command = ["setarch", "-R", "env", *variables, SANITIZED / "tests/bin/workload", "start"]
    done = run(DEVTRACE, "run", "-o", "trace.db", *command, *steps.split(), cwd=tmp_path)
    assert "ThreadSanitizer" not in done.stderr, done.stderr[:6000]
    assert done.returncode == 0, done.stderr
    assert memsets_in(result_in(tmp_path)) == LOADS[steps]

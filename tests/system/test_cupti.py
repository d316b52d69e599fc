"""--cupti, against the stand-in of tests/cupti. tests/large has the real library."""

import json
import re
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import harness
import pytest
from cupti_cases import (  # noqa: F401
    PROGRAM,
    test_completion_picks_the_node_that_faulted,
    test_each_kernel_and_copy_is_joined_to_its_call,
    test_launches_that_bypass_the_shim_are_noted,
    test_the_nodes_of_a_graph_are_told_apart_at_each_launch,
    trace,
)

DOUBLE = harness.LIBRARIES / "double/libcupti.so"
JOINED = "FROM gpu_work g JOIN events e ON e.id = event_id"


@pytest.fixture
def double():
    return DOUBLE


def test_without_the_option_cupti_is_left_alone(tmp_path):
    command = [PROGRAM, "asks_whether_cupti_is_free", "legal"]
    traced = harness.trace(tmp_path, *command, env={"LD_PRELOAD": DOUBLE})
    assert traced.process.returncode == 0
    assert traced.sql("SELECT count(*) FROM gpu_work") == [(0,)]
    assert trace(tmp_path, DOUBLE, "asks_whether_cupti_is_free").process.returncode == 1


def test_events_shows_when_each_call_ran(tmp_path):
    traced = trace(tmp_path, DOUBLE, "graph_twice", "faulty")
    calls = harness.run(harness.DEVTRACE, "events", traced.path).stdout
    assert re.search(r"cuGraphLaunch\(.*\) on the GPU at \d+\.\d{6}, never seen to end", calls)
    notes = harness.run(harness.DEVTRACE, "events", "--notes", "--api", "gpu", traced.path).stdout
    assert re.search(r"gpu-work\(add, node 1, event \d+, on the GPU at [\d.]+ for [\d.]+ us", notes)
    assert re.search(r"gpu-work\(swap_lanes, node 2, .*never seen to end", notes)
    assert re.search(r"gpu-work\(add, node 3, .*never seen to start", notes)


def test_threads_get_their_own_records(tmp_path):
    traced = trace(tmp_path, DOUBLE, "many_threads")
    counts = traced.sql(f"SELECT count(*), count(DISTINCT event_id) {JOINED} GROUP BY tid")
    assert counts == [(500, 500)] * 4
    assert traced.report["notices"] == []


def test_records_reach_a_live_trace_and_survive_a_kill(tmp_path):
    path = tmp_path / "trace.db"
    variables = harness.simulator() | {
        "LD_PRELOAD": f"{harness.SHIM}:{DOUBLE}",
        "DEVTRACE_CUPTI": 1,
        "DEVTRACE_OUTPUT": path,
    }

    def joined():
        harness.run(harness.DEVTRACE, "report", path)
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path)) as database:
            return database.execute(f"SELECT count(*) {JOINED}").fetchone()[0]

    with subprocess.Popen(
        [PROGRAM, "many_threads", "faulty"],
        env=harness.environment_with(variables),
        stdout=subprocess.PIPE,
    ) as process:
        try:
            process.stdout.readline()
            deadline = time.monotonic() + 60
            while joined() != 2000 and time.monotonic() < deadline:
                time.sleep(0.1)
        finally:
            process.send_signal(signal.SIGKILL)
    assert joined() == 2000


def test_completion_singles_out_a_launch_that_the_window_cannot(tmp_path):
    command = [PROGRAM, "alike_in_a_queue", "faulty"]
    (guess,) = harness.trace(tmp_path, *command, options=["--locate", "window"]).findings
    assert guess["confidence"] == "candidates"
    traced = trace(tmp_path, DOUBLE, "alike_in_a_queue", "faulty", locate="window")
    (finding,) = traced.findings
    assert (finding["confidence"], finding["located_by"]) == ("likely", "cupti")
    launches = traced.sql("SELECT id FROM events WHERE api = 'cuLaunchKernel' ORDER BY id")
    assert finding["event"] == launches[4][0]
    again = harness.run(harness.DEVTRACE, "report", "--reanalyze", "--format=json", traced.path)
    assert json.loads(again.stdout)["findings"] == traced.findings


def test_records_that_leave_nothing_to_blame_are_not_believed(tmp_path):
    traced = trace(tmp_path, DOUBLE, "graph_twice", "faulty", vice="ends-all", locate="window")
    (finding,) = traced.findings
    assert (finding["confidence"], finding["located_by"]) == ("candidates", "window")


def test_completion_clears_a_launch_with_a_doubtful_pointer(tmp_path):
    traced = trace(tmp_path, DOUBLE, "harmless_pointer_then_a_fault", "faulty", locate="window")
    assert [(f["kind"], f["severity"], f["kernel"]) for f in traced.findings] == [
        ("illegal-address", "error", "poke"),
        ("mixed-device", "warning", "add"),
    ]


@pytest.mark.parametrize("locate", ["window", "markers"])
def test_a_fault_in_an_untraced_launch_is_not_put_on_a_traced_one(tmp_path, locate):
    (finding,) = trace(tmp_path, DOUBLE, "private_launch", "faulty", locate=locate).findings
    assert (finding["kind"], finding["kernel"]) == ("illegal-instruction", "swap_lanes")
    assert "stack" not in finding
    assert "kne=swap_lanes" in finding["command"]


def test_a_forked_child_does_not_wait_for_cupti(tmp_path):
    traced = trace(tmp_path, DOUBLE, "child_exits")
    assert traced.report["notices"] == []
    assert traced.sql("SELECT count(*) FROM gpu_work") == [(1,)]


@pytest.mark.parametrize(
    ("vice", "says"),
    [
        ("taken", "CUPTI is taken by a profiler"),
        ("refuses", "refused cuptiActivityEnable with CUPTI_ERROR_NOT_SUPPORTED (27)"),
        ("future", "has API version 140000"),
    ],
)
def test_a_cupti_that_cannot_be_had_is_left_as_it_was(tmp_path, vice, says):
    traced = trace(tmp_path, DOUBLE, "asks_whether_cupti_is_free", vice=vice)
    assert (traced.process.returncode, traced.report["verdict"]) == (0, "clean")
    assert says in traced.process.stderr


@pytest.mark.parametrize(
    ("vice", "says"),
    [
        ("mute", "launches with no record, as when a profiler in the program takes CUPTI over: 2"),
        ("drops", "records dropped for lack of memory: 3"),
        ("hangs", "CUPTI did not hand over its last records within 5 s"),
    ],
)
def test_records_that_do_not_come_are_said(tmp_path, vice, says):
    traced = trace(tmp_path, DOUBLE, "each_kind_of_work", vice=vice)
    assert (traced.process.returncode, traced.report["verdict"]) == (0, "clean")
    assert traced.report["notices"] == [f"--cupti: {says}"]


def with_library(folder, library, **variables):
    command = [PROGRAM, "each_kind_of_work", "legal"]
    variables["DEVTRACE_CUPTI_LIBRARY"] = library
    traced = harness.trace(folder, *command, options=["--cupti"], env=variables)
    assert (traced.process.returncode, traced.report["verdict"]) == (0, "clean")
    return traced


@pytest.mark.parametrize(
    ("library", "says"),
    [
        ("/nowhere/libcupti.so", "cannot load DEVTRACE_CUPTI_LIBRARY: /nowhere/libcupti.so"),
        ("libm.so.6", "libm.so.6 has no cuptiGetVersion"),
    ],
)
def test_an_absent_cupti_is_said(tmp_path, library, says):
    assert says in with_library(tmp_path, library).process.stderr


def test_the_programs_own_copy_comes_first(tmp_path):
    named = ["env", "DEVTRACE_CUPTI_LIBRARY=/nowhere", f"LD_PRELOAD={harness.SHIM}:{DOUBLE}"]
    traced = harness.trace(tmp_path, *named, PROGRAM, "child_exits", "legal", options=["--cupti"])
    assert traced.report["processes"][0]["facts"]["cupti"].startswith(str(DOUBLE))


def test_a_copy_on_the_library_path_is_loaded(tmp_path):
    for major in (12, 13):
        (tmp_path / f"libcupti.so.{major}").symlink_to(DOUBLE)
    traced = with_library(tmp_path, "", LD_LIBRARY_PATH=tmp_path)
    assert re.search(rf"{tmp_path}/libcupti.so.1\d needs NVIDIA's own", traced.process.stderr)


def test_the_size_cap_drops_gpu_times_with_their_calls(tmp_path):
    traced = trace(tmp_path, DOUBLE, "long_run", options=["--max-size", "4M"])
    assert any("checked and then dropped" in notice for notice in traced.report["notices"])
    ((rows, shown),) = traced.sql("SELECT count(*), (SELECT count(*) FROM gpu_work) FROM gpu_rows")
    assert 0 < rows == shown < 60_000

"""Real torchrun and Open MPI, on loopback: one rank fails, and the launcher kills the others."""

import json
import socket
from pathlib import Path

import harness
import pytest
from harness import DEVTRACE, first_line_in, line_of, run
from workload import WORKLOAD


def report_on(*traces):
    return json.loads(run(DEVTRACE, "report", "--format=json", *traces).stdout)


def ranks_in(report):
    return {process["rank"]: process for process in report["processes"] if "rank" in process}


def gpu_of(process):
    (uuid,) = (gpu["uuid"] for gpu in process["gpus"] if gpu["used"])
    return uuid


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_torchrun_gives_one_trace_led_by_the_rank_that_failed(tmp_path):
    script = Path(__file__).with_name("rank.py")
    launcher = [harness.environment("torch") / "bin/torchrun", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    traced = harness.trace(tmp_path, *launcher, script, 1, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert traced.process.returncode == 1
    (finding,) = traced.findings
    assert (finding["kind"], finding["rank"]) == ("out-of-bounds", 1)
    assert first_line_in(finding["stack"], script) == line_of(script, "the overrun")
    ranks = ranks_in(traced.report)
    assert [rank for rank in ranks if ranks[rank].get("killed_afterwards")] == [0]
    assert gpu_of(ranks[0]) != gpu_of(ranks[1])


MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 3]
MPIRUN += ["--mca", "oob_tcp_if_include", "lo", "--mca", "plm_rsh_agent", "false"]

# Each rank sees only its own GPU, and rank 1 fails once the others have started.
RANK = """
rank=$OMPI_COMM_WORLD_RANK
export CUDA_VISIBLE_DEVICES=$rank
if [ "$rank" != 1 ]; then exec "$0" start "write=ready.$rank" sleep=600000; fi
until [ -e ready.0 ] && [ -e ready.2 ]; do sleep 0.05; done
exec "$0" start stray
"""


@pytest.mark.parametrize("recorders", [1, 3])
def test_mpirun_under_one_recorder_or_over_one_for_each_rank(tmp_path, recorders):
    recorder = [DEVTRACE, "run", "--sim=devices=3", "-o", "job.%p.db"]
    command = recorder + MPIRUN if recorders == 1 else MPIRUN + recorder
    done = run(*command, "sh", "-c", RANK, WORKLOAD, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    traces = sorted(tmp_path.glob("job.*.db"))
    assert len(traces) == recorders
    report = report_on(*traces)
    assert [(f["kind"], f["rank"]) for f in report["findings"]] == [("mixed-device", 1)]
    ranks = ranks_in(report)
    assert sorted(rank for rank in ranks if ranks[rank].get("killed_afterwards")) == [0, 2]
    assert len({gpu_of(process) for process in ranks.values()}) == 3
    assert (
        run(DEVTRACE, "export", "--format=db", "-o", tmp_path / "all.db", *traces).returncode == 0
    )
    merged = report_on(tmp_path / "all.db")
    assert [finding["rank"] for finding in merged["findings"]] == [1]
    assert ranks_in(merged).keys() == ranks.keys()

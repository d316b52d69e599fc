"""Seeded random programs: no finding when legal, and exactly the planted one when not."""

import json
from collections import defaultdict

import harness
import pytest

PROGRAMS_IN_A_TRACE = 200
# Each batch of seeds runs under one way of locating faults.
BATCHES = {0: "markers", 200: "window", 400: "sync", 600: "markers", 800: "window"}


def run_batch(folder, first, twin):
    """Each program's seed, status or signal, mistake, kind and findings."""
    command = [harness.PROGRAMS / "random_programs", first, PROGRAMS_IN_A_TRACE, twin]
    traced = harness.trace(folder, *command, sim="devices=3", options=["--locate", BATCHES[first]])
    totals = traced.report["totals"]
    assert (totals["processes"], totals["lost"]) == (PROGRAMS_IN_A_TRACE, 0)
    again = harness.run(harness.DEVTRACE, "report", "--format", "json", "--reanalyze", traced.path)
    assert json.loads(again.stdout)["findings"] == traced.findings
    by_pid = defaultdict(list)
    for finding in traced.findings:
        by_pid[finding["pid"]].append(finding)
    rows = [line.split() for line in traced.process.stdout.splitlines()]
    assert len(rows) == PROGRAMS_IN_A_TRACE
    return [(int(seed), int(status), *rest, by_pid[int(pid)]) for seed, pid, status, *rest in rows]


@pytest.mark.parametrize("first", BATCHES)
def test_legal_programs_give_no_finding(tmp_path, first):
    wrong = {
        seed: (status, [finding["summary"] for finding in findings])
        for seed, status, _, _, findings in run_batch(tmp_path, first, "legal")
        if status or findings
    }
    assert wrong == {}


def names(finding, mistake):
    """Whether the mistake's function is where the finding points, or among its candidates."""
    stacks = [entry.get("stack", []) for entry in [finding, *finding.get("candidates", [])]]
    return any(frame.get("function") == mistake for stack in stacks for frame in stack)


@pytest.mark.parametrize("first", BATCHES)
def test_each_planted_mistake_is_the_one_finding(tmp_path, first):
    wrong = {
        seed: (mistake, [(finding["severity"], finding["summary"]) for finding in findings])
        for seed, _, mistake, kind, findings in run_batch(tmp_path, first, "faulty")
        if [(f["kind"], f["severity"], names(f, mistake)) for f in findings]
        != [(kind, "error", True)]
    }
    assert wrong == {}

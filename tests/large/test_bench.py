"""The benchmark runs, and notices a trace that is not whole. No time is judged here."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest
from bench.figures import Figure, Series, compared, table
from bench.running import Invalid, Load, whole_trace_totals
from harness import ROOT, run


def bench(*words):
    return run(sys.executable, "-B", "-m", "bench", *words, env={"PYTHONPATH": ROOT / "tests"})


def test_every_row_gives_its_figures():
    finished = bench("--json", "--scale", "0.002", "--rounds", "1")
    assert finished.returncode == 0, finished.stderr
    figures = {figure["key"]: figure for figure in json.loads(finished.stdout)["figures"]}
    rows = [line.split()[1] for line in finished.stderr.splitlines()]
    assert len(rows) > 10 and set(rows) <= set(figures)
    assert [side["name"] for side in figures["launch"]["sides"]] == ["devtrace", "uftrace"]


def test_chosen_rows_come_as_a_table():
    lines = bench("startup", "--scale", "0.01", "--rounds", "2").stdout.splitlines()
    assert [line.split(" | ")[0] for line in lines[2:]] == [
        "| Work",
        "| ---",
        "| time added to a process that never uses CUDA",
    ]


@pytest.mark.parametrize(
    "words, complaint", [(["lunch"], "no row 'lunch'"), (["--rounds", "0"], "positive int")]
)
def test_bad_usage_is_named(words, complaint):
    refused = bench(*words)
    assert refused.returncode == 2 and complaint in refused.stderr


def test_a_trace_that_lacks_one_event_is_refused(tmp_path):
    trace = tmp_path / "trace.db"
    Load("launch", 1000).traced(trace)
    with closing(sqlite3.connect(trace)) as database, database:
        database.execute("DELETE FROM event_rows WHERE id = 500")
    with pytest.raises(Invalid):
        whole_trace_totals(trace)


def test_a_figure_is_the_median_of_its_rounds_and_is_judged_both_ways():
    ours, theirs = Series([100, 900, 120], " ns", "a"), Series([400, 1000, 300], " ns", "b")
    cost = compared("cost", "cost", ours, theirs, limit=0.5, aim=0.25)
    pace = Figure("pace", "pace", Series([1.5], "×"), limit=1, aim=2, more_is_better=True)
    assert table([cost, pace]).splitlines()[2:] == [
        "| cost | 0.40× | 0.33 to 0.65 | a 120 ns; b 400 ns | 0.5×, met | 0.25×, **missed** |",
        "| pace | 1.50× | 1.50 to 1.50 |  | 1×, met | 2×, **missed** |",
    ]

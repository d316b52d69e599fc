"""Making baselines and comparing runs, mostly those of tests/compare/looper.c."""

import json
from dataclasses import dataclass

import harness

SOURCE = harness.ROOT / "tests/compare/looper.c"


def baseline(trace, *options):
    made = harness.run(harness.DEVTRACE, "baseline", *options, trace)
    assert made.returncode == 0, made.stderr
    return made.stdout


def baseline_file(folder, trace, *options):
    path = folder / "run.baseline"
    path.write_text(baseline(trace, *options))
    return path


@dataclass
class Diff:
    status: int
    result: dict

    @property
    def summaries(self):
        return [one["summary"] for one in self.result["differences"]]

    @property
    def only(self):
        assert (self.status, self.result["difference_count"]) == (1, 1), self.summaries
        return self.result["differences"][0]

    def total(self, name):
        (row,) = (row for row in self.result["totals"] if row["name"] == name)
        return row.get("before"), row.get("after")

    def check_same(self):
        assert (self.status, self.result["verdict"], self.summaries) == (0, "same", [])


def diff(before, after, *options):
    done = harness.run(harness.DEVTRACE, "diff", "--format", "json", *options, before, after)
    assert done.returncode in (0, 1, 3), done.stderr
    return Diff(done.returncode, json.loads(done.stdout))


def called_at(side, mark):
    """Whether a side's stack passes through the looper's line that holds `mark`."""
    lines = [frame["line"] for frame in side["stack"] if frame.get("file") == str(SOURCE)]
    return harness.line_of(SOURCE, mark) in lines

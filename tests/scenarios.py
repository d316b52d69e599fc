"""Runs the scenarios of tests/faults, and holds their findings to the lines that they mark."""

import functools
import re

import harness

FOLDER = harness.ROOT / "tests/faults"
STACKS = ("stack", "origin", "freed", "surfaced", "related")


@functools.cache
def marks_of(name):
    """The scenario's file, and the line that it marks for each stack."""
    for source in FOLDER.glob("*.c"):
        text = source.read_text()
        if found := re.search(rf"^SCENARIO\({name}\).*?^}}", text, re.MULTILINE | re.DOTALL):
            first = text.count("\n", 0, found.start()) + 1
            return source, {
                word: number
                for number, line in enumerate(found.group().splitlines(), first)
                for word in line.partition("; ")[2].partition("//")[2].split()
                if word in STACKS
            }
    raise LookupError(f"no scenario is called {name}")


def lines_in(frames, source):
    return [frame.get("line") for frame in frames if frame.get("file", "").endswith(source.name)]


def run(folder, name, twin="faulty", locate="markers", **keywords):
    program = harness.PROGRAMS / "scenarios"
    return harness.trace(folder, program, name, twin, options=["--locate", locate], **keywords)


def only_finding(folder, name, unmarked=(), **keywords):
    """The one finding of the faulty twin, whose stacks must hold the marked lines."""
    traced = run(folder, name, **keywords)
    assert len(traced.findings) == 1, traced.process.stderr
    finding = traced.findings[0]
    source, marks = marks_of(name)
    for key, line in marks.items():
        if key in unmarked:
            continue
        frames = finding.get(key, [])
        if key == "related":
            frames = [frame for related in frames for frame in related["stack"]]
        assert line in lines_in(frames, source), f"{key}\n{traced.process.stderr}"
    assert traced.report["verdict"] == ("errors" if finding["severity"] == "error" else "clean")
    return finding


def assert_says(finding, expected):
    """`expected` has the finding's values, and under `says` phrases of what a reader is shown."""
    wanted = {"severity": "error"} | expected
    phrases = wanted.pop("says", [])
    assert {key: finding.get(key) for key in wanted} == wanted
    shown = [finding.get(key, "") for key in ("summary", "advice", "command")]
    text = "\n".join(shown + finding.get("details", []))
    assert [phrase for phrase in phrases if phrase not in text] == [], text


def assert_silent(folder, name, status=0, **keywords):
    traced = run(folder, name, "legal", **keywords)
    assert traced.findings == [], traced.process.stderr
    assert traced.process.returncode == status, traced.process.stderr
    assert traced.report["totals"]["calls"] > 0
    return traced

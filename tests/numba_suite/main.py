"""Runs Numba's own CUDA tests on the simulator, untraced and traced, and compares the outcomes."""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import clients
from harness import BUILD, DEVTRACE, environment, environment_with, run, simulator
from numba_suite import worker

PACKAGE = "numba.cuda.tests"
LEAST_SHARE = 0.8


def find_modules(prefixes):
    (root,) = environment("clients").glob(
        f"lib/python3.??/site-packages/{PACKAGE.replace('.', '/')}"
    )
    names = sorted(f"{path.parent.name}.{path.stem}" for path in root.glob("*/test_*.py"))
    return [f"{PACKAGE}.{name}" for name in names if name.startswith(tuple(prefixes or [""]))]


def run_modules(folder, mode, modules):
    """Starts workers, one at a time, until every test of the modules has an outcome."""
    outcomes = folder / f"{mode}.jsonl"
    variables = clients.numba_variables() | simulator(clients.SPEC) | {"OPENBLAS_NUM_THREADS": 1}
    while True:
        before = len(worker.records(outcomes))
        command = [clients.python(), worker.__file__, outcomes, *modules]
        if mode == "traced":
            trace = folder / f"trace-{len(list(folder.glob('trace-*.db')))}.db"
            command = [DEVTRACE, "run", f"--sim={clients.SPEC}", "-o", trace, "--", *command]
        with open(folder / f"{mode}.log", "a") as log:
            ended = subprocess.run(
                command, env=environment_with(variables), cwd=folder, stdout=log, stderr=log
            )
        if ended.returncode == 0:
            return
        added = worker.records(outcomes)[before:]
        if not added:
            sys.exit(f"a worker ended with {ended.returncode} before any test; see {log.name}")
        if added[-1]["outcome"] == "started":
            cause = f"the process died or ran out of time, with status {ended.returncode}"
            worker.append(outcomes, added[-1]["test"], "failed", cause)


def errors_outside_failures(folder, outcomes):
    """The tracer's errors, but for those whose stacks lie in a test that failed."""
    failed = {
        (test.split(".")[-3], test.split(".")[-1])
        for test, record in outcomes.items()
        if record["outcome"] == "failed"
    }
    for trace in sorted(folder.glob("trace-*.db")):
        report = json.loads(run(DEVTRACE, "report", "--format", "json", "--all", trace).stdout)
        if report["totals"]["lost"]:
            yield f"{trace.name}: {report['totals']['lost']} calls were lost"
        for finding in report["findings"]:
            places = {
                (Path(frame.get("file", "")).stem, frame.get("function", "").split(".")[-1])
                for frame in finding.get("stack", [])
            }
            if finding["severity"] == "error" and not places & failed:
                yield f"{trace.name}: {finding['kind']}: {finding['summary']}"


def summarise(folder):
    """Prints the counts, and returns whether they meet the goal."""
    untraced, traced = (worker.read(folder / f"{mode}.jsonl") for mode in ("untraced", "traced"))
    counts = Counter(record["outcome"] for record in untraced.values())
    share = counts["passed"] / max(counts["passed"] + counts["failed"], 1)
    for test, record in untraced.items():
        if record["outcome"] == "failed":
            cause = record["detail"].strip().splitlines()[-1]
            print(f"failed: {test.removeprefix(PACKAGE + '.')}: {cause[:160]}")
    reasons = Counter(r["detail"] for r in untraced.values() if r["outcome"] == "skipped")
    for reason, count in reasons.most_common():
        print(f"skipped by Numba: {count}: {reason}")
    differing = [
        test
        for test in sorted(untraced.keys() | traced.keys())
        if untraced.get(test, {}).get("outcome") != traced.get(test, {}).get("outcome")
    ]
    errors = list(errors_outside_failures(folder, traced))
    for test in differing:
        print(f"differs when traced: {test}")
    for error in errors:
        print(f"error outside a failed test: {error}")
    print(
        f"{len(untraced)} tests: {counts['passed']} passed, {counts['failed']} failed, "
        f"{counts['skipped']} skipped; {share:.1%} of those that apply pass; "
        f"{len(differing)} differ when traced; {len(errors)} errors outside failed tests"
    )
    return share >= LEAST_SHARE and not differing and not errors


def main():
    parser = argparse.ArgumentParser(prog="scripts/numba-suite", description=__doc__)
    parser.add_argument("prefixes", nargs="*", metavar="PREFIX", help="such as cudapy.test_math")
    parser.add_argument(
        "--folder",
        type=Path,
        default=BUILD / "numba-suite",
        help="for outcomes, logs and traces; a test that has an outcome there is not run again",
    )
    parser.add_argument("--summary", action="store_true", help="only sum up the folder")
    options = parser.parse_args()
    modules = find_modules(options.prefixes)
    if not modules:
        parser.error(f"no module of {PACKAGE} starts with {' or '.join(options.prefixes)}")
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    for mode in () if options.summary else ("traced", "untraced"):
        print(f"running {len(modules)} modules {mode}; see {folder / mode}.jsonl", file=sys.stderr)
        run_modules(folder, mode, modules)
    return 0 if summarise(folder) else 1

"""Whole programs: the engine on the simulator, and one that never uses CUDA."""

import os
import re
import shutil
import statistics
import time

from bench.figures import (
    MILLISECONDS,
    PERCENT,
    SECONDS,
    Figure,
    Series,
    compared,
    differences,
    ratios,
)
from bench.running import expect, side_by_side, timed, whole_trace_totals
from harness import DEVTRACE, PROGRAMS, SHIM, TRAIN, environment_with, simulator

SPEC = "stats=1"


def checked_totals(trace, result):
    totals = whole_trace_totals(trace)
    launches = int(re.search(r"launch_calls=(\d+)", result.errors)[1])
    expect("launches of train, against the simulator's count", totals["launches"], launches)
    return totals


def traced_training(trace, *options):
    trace.unlink(missing_ok=True)
    result = timed(DEVTRACE, "run", "-o", trace, f"--sim={SPEC}", "--", TRAIN, *options)
    return result, checked_totals(trace, result)


def size(bench):
    """A training loop's bytes on disk"""
    trace = bench.folder / "size.db"

    def bytes_a_call():
        _, totals = traced_training(trace, "--batch", 8, "--width", 16, "--epochs", bench.size(20))
        return trace.stat().st_size / totals["calls"]

    (sizes,) = bench.interleave(1, bytes_a_call)
    work = "the trace of `train` on disk, a call"
    yield Figure("size", work, Series(sizes, " bytes"), limit=48, aim=24)


def training(bench, rounds, *options):
    return bench.interleave(
        rounds,
        lambda: traced_training(bench.folder / "train.db", *options)[0],
        lambda: timed(TRAIN, *options, env=simulator(SPEC)),
    )


def training_on_one_core(bench, rounds, *options):
    trace = bench.folder / "train.db"

    def pair():
        trace.unlink(missing_ok=True)
        traced = [DEVTRACE, "run", "-o", trace, "--", TRAIN, *options]
        results = side_by_side(traced, [TRAIN, *options], env=simulator(SPEC))
        checked_totals(trace, results[0])
        return results

    (pairs,) = bench.interleave(rounds, pair)
    return list(zip(*pairs, strict=True))


def sides(runs, clock):
    return [
        Series([getattr(run, clock) / 1e9 for run in each], SECONDS, name)
        for name, each in zip(["traced", "untraced"], runs, strict=True)
    ]


def overhead(key, work, runs, clock):
    both = sides(runs, clock)
    added = Series([100 * (ratio - 1) for ratio in ratios(*both).samples], PERCENT)
    return Figure(key, work, added, both, limit=3, aim=1)


def train(bench):
    """train on the simulator, traced against untraced"""
    runs = training(bench, 9, "--epochs", bench.size(10))
    work = "time added to `train` on the simulator by `devtrace run`"
    yield overhead("train", work, runs, "wall_ns")
    runs = training_on_one_core(bench, 9, "--epochs", bench.size(10))
    yield overhead("train-cpu", "the same in CPU time, the recorder's included", runs, "cpu_ns")
    traced, bare = sides(training(bench, 9, "--limit", 64), "wall_ns")
    added = [1e3 * seconds for seconds in differences(traced.samples, bare.samples)]
    yield Figure("train-fixed", "time added to a run of one step", Series(added, MILLISECONDS))


def startup(bench):
    """Start-up of a process that never uses CUDA"""
    program = shutil.which("true")

    def milliseconds(changes):
        variables, times = environment_with(changes), []
        for _ in range(bench.size(200)):
            start = time.perf_counter_ns()
            _, status = os.waitpid(os.posix_spawn(program, [program], variables), 0)
            times.append((time.perf_counter_ns() - start) / 1e6)
            expect("the status of true", status, 0)
        return statistics.median(times)

    bare, preloaded = bench.interleave(
        7, lambda: milliseconds({}), lambda: milliseconds({"LD_PRELOAD": SHIM})
    )
    yield Figure(
        "startup",
        "time added to a process that never uses CUDA",
        Series(differences(preloaded, bare), MILLISECONDS),
        [Series(preloaded, MILLISECONDS, "preloaded"), Series(bare, MILLISECONDS, "bare")],
        limit=1,
    )


def product(bench):
    """The simulator's matrix product, against scalar C"""
    one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    command = [*one_core, PROGRAMS / "bench_product", bench.size(30)]
    (runs,) = bench.interleave(5, lambda: timed(*command, env=simulator()).printed)

    def times(key, name):
        return Series([run[key] / 1e6 for run in runs], MILLISECONDS, name)

    simulated = times("simulated_ns", "simulator")
    work = (
        "the engine's matrix product on the simulator, one core, against the same tiled loop in C"
    )
    yield compared("product", work, simulated, times("tiled_ns", "C"), limit=5, aim=3)
    work = "the same against a plain triple loop"
    yield compared("product-plain", work, simulated, times("plain_ns", "C"))

"""The call table, the shim's look-ups and the simulator's, held to NVIDIA's driver."""

import functools
import re

from call_table import ROWS
from harness import DEVTRACE, PROGRAMS, SHIM, run, simulator, trace

LOOK_UPS = PROGRAMS / "shim_look_ups"
IN_TABLE = {row.symbol for row in ROWS}
IN_NO_HEADER = {"cuEGLApiInit", "cuMemGetAttribute", "cuMemGetAttribute_v2"}
LEFT_TO_THE_DRIVER = {"cuGetErrorName", "cuGetErrorString", "cuGetExportTable"} | IN_NO_HEADER
# The driver crashes on a null argument to the first three, and the last acts on another process.
NOT_CALLED = ("cuMemcpy3DPeer", "cuCoredump", "cuThreadExchangeStreamCaptureMode", "cuCheckpoint")
ODD_NAMES = ["", "cuNovelty", "cuMemAlloc_v2", "cuLaunchKernel_ptsz", "cuinit", "cuMemAllo"]
NAMES = sorted({row.name for row in ROWS} | LEFT_TO_THE_DRIVER) + ODD_NAMES


def exports(cuda):
    listing = run("nm", "--dynamic", "--defined-only", cuda.driver, check=True).stdout
    return set(re.findall(r" (cu[A-Z]\w*)$", listing, re.MULTILINE))


@functools.cache
def answers(**env):
    """Each change of answer, as the question and answer, the symbol and the symbol's file."""
    printed = run(LOOK_UPS, "answers", *NAMES, env=env, check=True).stdout
    return [tuple(line.rsplit(" ", 2)) for line in printed.splitlines()]


def log_in(process):
    return re.findall(r"\[CUDA\]\[\w\] (.*)", process.stderr)


def test_the_table_has_every_function_that_the_driver_exports(cuda):
    assert exports(cuda) - IN_TABLE == LEFT_TO_THE_DRIVER


def test_a_look_up_gives_the_drivers_answer_or_the_wrapper_of_that_very_symbol(cuda):
    plain = answers(**cuda.env)
    assert len({symbol for _, symbol, _ in plain}) > 600
    assert answers(**cuda.env, LD_PRELOAD=SHIM) == [
        (line, symbol, SHIM.name if symbol in IN_TABLE else file) for line, symbol, file in plain
    ]


def test_the_simulator_answers_look_ups_as_the_driver_does(cuda):
    assert answers(**simulator(f"driver={cuda.version}")) == answers(**cuda.env)


def test_every_wrapper_returns_what_the_driver_does_and_records_its_failure(cuda, tmp_path):
    exported = {symbol for symbol in exports(cuda) if not symbol.startswith(NOT_CALLED)}
    rows = [row for row in ROWS if row.symbol in exported and row.decoder != "look_up"]
    symbols = [row.symbol for row in rows]
    env = cuda.env | {"CUDA_LOG_FILE": "stderr"}
    plain = run(LOOK_UPS, "calls", *symbols, env=env, check=True)
    traced = trace(tmp_path, LOOK_UPS, "calls", *symbols, sim=None, env=env)
    assert traced.process.stdout == plain.stdout
    assert log_in(traced.process) == log_in(plain)
    reasons = [line for line in log_in(plain) if not line.startswith("Returning")]
    recorded = run(DEVTRACE, "events", traced.path, check=True).stdout
    assert len(reasons) > 20
    assert [reason for reason in reasons if reason not in recorded] == []
    results = [int(line.split()[1]) for line in plain.stdout.splitlines()]
    assert traced.sql("SELECT api, result FROM events ORDER BY id") == [
        (row.name, result)
        for row, result in zip(rows, results, strict=True)
        if result or row.traced
    ]

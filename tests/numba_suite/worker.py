"""Runs modules of Numba's CUDA tests, and appends each test's outcome to a file of JSON lines.

usage: worker.py OUTCOMES MODULE...

It leaves out the tests that the file has already, so a new worker goes on where one stopped.
"""

import faulthandler
import gc
import json
import os
import signal
import sys
import time
import unittest

CPU_SECONDS = 180
WALL_SECONDS = 900


def append(path, test, outcome, detail="", **more):
    with open(path, "a") as file:
        print(json.dumps({"test": test, "outcome": outcome, "detail": detail, **more}), file=file)


def records(path):
    if not os.path.exists(path):
        return []
    with open(path) as file:
        return [json.loads(line) for line in file]


def read(path):
    """The record of each test that has ended."""
    return {record["test"]: record for record in records(path) if record["outcome"] != "started"}


def context_is_lost():
    from numba.cuda.cudadrv import devices, driver

    if not driver.driver.is_initialized or not devices.gpus.current:
        return False
    try:
        driver.driver.cuCtxSynchronize()
    except driver.CudaAPIError as error:
        return 700 <= error.code < 800
    return False


class Outcomes(unittest.TestResult):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def startTest(self, test):
        super().startTest(test)
        self.failures, self.errors, self.skipped, self.expectedFailures = [], [], [], []
        self.unexpectedSuccesses = []
        self.started = time.process_time()
        append(self.path, test.id(), "started")
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        faulthandler.dump_traceback_later(WALL_SECONDS, exit=True)

    def stopTest(self, test):
        super().stopTest(test)
        problems = [text for _, text in self.failures + self.errors]
        problems += ["it passed, but Numba expects it to fail" for _ in self.unexpectedSuccesses]
        reasons = [reason for skipped, reason in self.skipped if skipped is test]
        reasons += ["Numba expects it to fail" for _ in self.expectedFailures]
        outcome = "failed" if problems else "skipped" if reasons else "passed"
        seconds = round(time.process_time() - self.started, 2)
        append(self.path, test.id(), outcome, (problems + reasons + [""])[0], seconds=seconds)
        if problems and context_is_lost():
            self.stop()


def each_test(suite):
    for item in suite:
        yield from each_test(item) if isinstance(item, unittest.TestSuite) else [item]


def main(path, *modules):
    done = read(path)
    everything = each_test(unittest.defaultTestLoader.loadTestsFromNames(modules))
    left = [test for test in everything if test.id() not in done]
    gc.freeze()  # so that collections do not walk all that was imported
    result = Outcomes(path)
    unittest.TestSuite(left).run(result)
    if result.shouldStop:
        return 1
    done = read(path)
    for test in left:
        if test.id() not in done:
            append(path, test.id(), "failed", "its class could not be set up")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

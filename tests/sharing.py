"""What the tests of reports and exports share."""

import json
import subprocess

import harness
from harness import DEVTRACE, run

# No space, since the workload's steps are split at those.
HOSTILE = "</script><img/src=x/onerror=alert(1)><!--]]>&amp;\"'```|@me[a](b)"


def export(form, output, *inputs, options=(), **keywords):
    done = run(DEVTRACE, "export", "--format", form, *options, "-o", output, *inputs, **keywords)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    return harness.Traced(subprocess.CompletedProcess([], 0, "", ""), output)


def report_of(*words):
    return json.loads(run(DEVTRACE, "report", "--format", "json", *words).stdout)

"""Runs the tests' scripts under the tracer.

A test marked `script(SOURCE)` gets that script's `Run` as `run`. The scripts of a file are run
together, each in a forked child, with `torch`, `nn` and `DEV` already defined. A test that needs a
process of its own uses `launch`. $TORCH_PYTHON names another interpreter to test.
"""

import os
import textwrap
from dataclasses import dataclass
from pathlib import Path

import harness
import pytest

DEVICE = Path(__file__).with_name("device")


@dataclass
class Run:
    script: Path
    status: int
    output: str
    findings: list
    report: dict

    @property
    def finding(self):
        assert len(self.findings) == 1, (self.findings, self.output)
        return self.findings[0]

    @property
    def details(self):
        return "\n".join(self.finding["details"])

    def points_at(self, frames, mark):
        """Whether the script's innermost frame among `frames` is the line that holds `# mark`."""
        line = harness.line_of(self.script, f"# {mark}")
        return harness.first_line_in(frames, self.script) == line

    def related(self, words):
        (stack,) = (one["stack"] for one in self.finding["related"] if words in one["caption"])
        return stack

    def check(self, name, kind="mixed-device", severity="error", **fields):
        """The one finding names this object, and the lines marked `fails` and `born`, if any."""
        wanted = {"object": name, "kind": kind, "severity": severity, **fields}
        assert {key: self.finding.get(key) for key in wanted} == wanted, self.finding["details"]
        assert self.points_at(self.finding["stack"], "fails")
        if "# born" in self.script.read_text():
            assert self.points_at(self.finding["origin"], "born")

    def check_clean(self):
        assert (self.status, self.findings) == (0, []), self.output


def pytest_configure(config):
    config.addinivalue_line("markers", "script(source): the program whose run the test examines")


@pytest.fixture(scope="session")
def python():
    return Path(os.environ.get("TORCH_PYTHON") or harness.environment("torch") / "bin/python")


@pytest.fixture(scope="session")
def variables(python, tmp_path_factory):
    """For every run. The test device is built here, outside any trace."""
    found = {"PYTHONPATH": DEVICE, "TORCHINDUCTOR_CACHE_DIR": tmp_path_factory.mktemp("inductor")}
    built = harness.run(python, "-c", "import spare", env=found, timeout=600)
    assert built.returncode == 0, built.stderr
    return found


@pytest.fixture(scope="module")
def runs(request, python, variables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    scripts = {}
    for item in request.session.items:
        if item.module is request.module and (mark := item.get_closest_marker("script")):
            scripts[item.nodeid] = folder / f"script_{len(scripts)}.py"
            scripts[item.nodeid].write_text(textwrap.dedent(mark.args[0]))
    command = (python, DEVICE / "forked.py", *scripts.values())
    env = variables | {"SHARED_IMPORTS": getattr(request.module, "SHARED_IMPORTS", "")}
    traced = harness.trace(folder, *command, sim=None, env=env, timeout=800)
    assert traced.process.returncode == 0, traced.process.stderr
    assert not traced.report.get("reasons")
    found = {}
    for test, script in scripts.items():
        pid, status = map(int, Path(f"{script}.end").read_text().split())
        own = [
            finding
            for finding in traced.findings
            if finding["pid"] == pid or harness.first_line_in(finding.get("stack", []), script)
        ]
        found[test] = Run(script, status, Path(f"{script}.out").read_text(), own, traced.report)
    return found


@pytest.fixture
def run(request, runs):
    return runs[request.node.nodeid]


@pytest.fixture
def launch(python, variables, tmp_path):
    def launch(source, *flags, env=None, sim=None, **options):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        env = variables | (env or {})
        traced = harness.trace(tmp_path, python, *flags, script, sim=sim, env=env, **options)
        output = traced.process.stdout + traced.process.stderr
        return Run(script, traced.process.returncode, output, traced.findings, traced.report)

    return launch

import harness
import pytest
from sharing import HOSTILE
from workload import trace


@pytest.fixture(scope="session")
def head_on_cpu(tmp_path_factory):
    return harness.trace(tmp_path_factory.mktemp("head"), harness.TRAIN, "--fault", "head-on-cpu")


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """Markup in a buffer's name, a finding, the command line and a variable."""
    steps = f"start name={HOSTILE} launches=3 overrun stray={HOSTILE}"
    env = {"PYTORCH_ALLOC_CONF": f"{HOSTILE}\n```\n# heading \x1b[2J \udcff"}
    return trace(tmp_path_factory.mktemp("hostile"), steps, env=env)


@pytest.fixture(scope="session")
def long_run(tmp_path_factory):
    """One error early and one at the end, with many allocations and calls between them."""
    steps = "start name=weights overrun allocations=30000 memsets=240000 stray=left"
    return trace(tmp_path_factory.mktemp("long"), steps)


@pytest.fixture(scope="session")
def healthy(tmp_path_factory):
    return trace(tmp_path_factory.mktemp("healthy"), "start name=weights launches=9 free")

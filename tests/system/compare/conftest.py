import functools

import harness
import pytest


@pytest.fixture(scope="session")
def looper(tmp_path_factory):
    """Gives the trace of the looper with some words. Each distinct run is made once."""

    @functools.cache
    def trace(words="", program="looper", sim=""):
        folder = tmp_path_factory.mktemp("looper")
        command = [harness.PROGRAMS / program, *words.split()]
        return harness.trace(folder, *command, sim=sim).path

    return trace

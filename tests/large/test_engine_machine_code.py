"""What ptxas made of the engine's kernels, since the simulator runs only their PTX."""

import os
import re

from harness import TRAIN, environment, run

WRONG_MASK_KERNEL = "_Z15count_overflowsILb1EEvPKfPji"


def test_the_wrong_mask_of_amp_shuffle_reaches_every_architecture():
    tools = environment("toolkit") / "bin"
    path = {"PATH": f"{tools}:{os.environ['PATH']}"}
    dump = run(tools / "cuobjdump", "-sass", "-fun", WRONG_MASK_KERNEL, TRAIN, env=path)
    listings = dict(re.findall(r"code for (sm_\d+)(.*?)(?=Fatbin |\Z)", dump.stdout, re.DOTALL))
    assert {"sm_75", "sm_89"} <= set(listings), dump.stderr
    for architecture, listing in listings.items():
        # Where ptxas drops a mask, there is no WARPSYNC on a register before the shuffle.
        assert re.search(r"WARPSYNC R\d+", listing), architecture

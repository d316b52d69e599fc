"""What the layer adds to CUDA calls. PyTorch's CUDA build cannot run on the simulator, so the test
device makes the driver calls, from the places where PyTorch's own kernels and allocator do."""

from pathlib import Path

import harness
import pytest

FAULT = """
    import ctypes, driver, spare, torch
    driver.start()
    segment = driver.allocate(1 << 20)  # segment
    spare.library.spare_report_cuda_block(segment, 4096)  # earlier
    spare.library.spare_report_cuda_block(segment, -4096)
    spare.library.spare_report_cuda_block(segment, 1024)  # block
    spare.library.spare_report_cuda_block(segment + 1024, 1024)  # neighbour
    context = ctypes.c_void_p()
    driver.cuda.cuCtxGetCurrent(ctypes.byref(context))
    launch = (driver.cuda.cuCtxSetCurrent, context,
              driver.cuda.cuLaunchKernel, *driver.prepare_store(segment, 1 << 40))

    weight = torch.ones(3, device="spare", requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.1)
    for epoch in range(2):
        for batch in torch.utils.data.DataLoader(range(3)):
            loss = weight.tanh().sum()  # fails
            if (epoch, batch.item()) == (1, 1):
                spare.library.spare_launch_during(b"aten::tanh_backward", *launch)
            loss.backward()
            optimizer.step()
    raise SystemExit(driver.cuda.cuCtxSynchronize() != 0)
"""


def test_a_backward_kernels_fault_has_its_forward_line_its_step_and_its_tensors_birth(launch):
    run = launch(FAULT, sim="")
    run.check(None, "illegal-address", kernel="store")
    assert run.points_at(run.related("argument 0 was created"), "block")
    python = [frame for frame in run.finding["stack"] if frame.get("language") == "python"]
    assert python[0]["function"] == "<backward: TanhBackward0>"
    assert run.finding["position"][:2] == ["pass 2", "step 5"]
    assert run.finding["position"][-1].endswith(" s in")
    memory = harness.run(harness.DEVTRACE, "memory", run.script.with_name("trace.db")).stdout
    assert f"script.py:{harness.line_of(run.script, '# neighbour')}" in memory


@pytest.mark.parametrize(
    ("library", "function"),
    [
        ("libc10_cuda.so", "reportMemoryUsageToProfiler"),
        ("libtorch_cuda.so", "ENS_14SourceLocation"),
    ],
)
def test_pytorchs_cuda_libraries_call_the_functions_that_the_shim_defines(
    python, library, function
):
    locate = "import importlib.util; print(importlib.util.find_spec('torch').origin)"
    folder = Path(harness.run(python, "-c", locate).stdout.strip()).parent

    def symbols(path, which):
        listed = harness.run("nm", "--dynamic", which, "--format=just-symbols", path)
        return {name for name in listed.stdout.split() if function in name}

    assert symbols(folder / "lib" / library, "--undefined-only") & symbols(
        harness.SHIM, "--defined-only"
    )

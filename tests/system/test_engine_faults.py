"""`train` under the tracer: each --fault gets its finding, and healthy runs get none."""

import re
from pathlib import Path

import pytest
from harness import ROOT, TRAIN, first_line_in, line_of, run, simulator, trace

ENGINE = ROOT / "engine"
SHORT = ("--limit", 256)

# What the first finding says, beyond its kind; and which of its stacks passes through the mistake.
FAULTS = {
    "head-on-cpu": ("mixed-device", "linear_forward", "classifier.weight", "origin"),
    "mixup-labels": ("mixed-device", "softmax_cross_entropy", "mixup.labels", "origin"),
    "nested-batch": ("mixed-device", "unpack_images", "host_batch.pixels", "origin"),
    "adapter-on-cpu": ("mixed-device", "linear_forward", "adapter.weight", "origin"),
    "adapter-dtype": ("dtype-mismatch", "linear_forward", "adapter.weight", "origin"),
    "generator-on-cpu": ("mixed-device", "dropout", "dropout.generator", "origin"),
    "resume-optimizer": ("mixed-device", "adam_update", "features.weight.adam_mean", "origin"),
    "wrong-gpu": ("mixed-device", "linear_forward", "features.weight", "origin"),
    "amp-shuffle": ("illegal-instruction", "count_overflows", None, "stack"),
    "wrong-arch": ("no-kernel-image", None, None, "stack"),
    "leak": ("out-of-memory", None, "features.output.kept", "origin"),
}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """Traces each fault once, with no other option."""
    runs = {}

    def traced(fault):
        if fault not in runs:
            runs[fault] = trace(tmp_path_factory.mktemp(fault), TRAIN, "--fault", fault)
        return runs[fault]

    return traced


def marked_line(fault):
    mark = f"// fault: {fault}"
    (source,) = (source for source in ENGINE.glob("*.c") if mark in source.read_text())
    return source.name, line_of(source, mark)


def places(frames):
    return [(Path(frame.get("file", "")).name, frame.get("line")) for frame in frames]


def test_every_fault_is_covered_here():
    listed = run(TRAIN, "--fault", "list").stdout.splitlines()
    assert [line.split()[0] for line in listed] == list(FAULTS)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_gives_one_error_at_its_line(faulty, fault):
    kind, kernel, name, stack = FAULTS[fault]
    traced = faulty(fault)
    assert traced.process.returncode == 1, traced.process.stderr
    assert traced.report["verdict"] == "errors"
    assert [f["kind"] for f in traced.findings if f["severity"] == "error"] == [kind]
    finding = traced.findings[0]
    assert finding["kind"] == kind
    assert marked_line(fault) in places(finding[stack])
    if kernel:
        assert re.search(rf"\b{kernel}\b", finding["kernel"])
    if name:
        assert finding["object"] == name


def test_head_on_cpu_gives_the_argument_the_step_and_the_layer(faulty):
    finding = faulty("head-on-cpu").findings[0]
    assert (finding["argument"], finding["expected"], finding["actual"]) == (1, "cuda:0", "cpu")
    assert finding["ranges"] == ["epoch 1", "step 1"]
    layer = line_of(ENGINE / "layers.c", "->linear_forward(")
    assert ("layers.c", layer) in places(finding["stack"][:3])
    read = line_of(ENGINE / "replica.c", "tensor_copy(replica->host_scores")
    assert first_line_in(finding["surfaced"], ENGINE / "replica.c") == read


def test_leak_tells_holders_apart_that_share_an_allocator(faulty):
    finding = faulty("leak").findings[0]
    sites = [holder["site"] for holder in finding["holders"]]
    assert len(set(sites)) == len(sites) == 5
    assert "via keep_activations" in finding["advice"]


def test_wrong_gpu_gives_both_devices(faulty):
    finding = faulty("wrong-gpu").findings[0]
    assert (finding["expected"], finding["actual"]) == ("cuda:1", "cuda:0")


@pytest.mark.parametrize("fault", ["adapter-on-cpu", "adapter-dtype", "resume-optimizer"])
def test_a_mistake_between_epochs_is_found_in_the_next_step(faulty, fault):
    assert faulty(fault).findings[0]["ranges"] == ["epoch 2", "step 1"]


def test_amp_shuffle_gives_the_step_and_the_good_launches_before_it(faulty):
    steps_an_epoch, launches_a_step = 40, 6
    finding = faulty("amp-shuffle").findings[0]
    epoch, step = re.fullmatch(r"epoch (\d+) step (\d+)", " ".join(finding["ranges"])).groups()
    good_steps = (int(epoch) - 1) * steps_an_epoch + int(step) - 1
    assert good_steps >= 50
    assert finding["succeeded"] // launches_a_step == good_steps
    read = line_of(ENGINE / "scaler.c", "tensor_copy(scaler->host_overflows")
    assert first_line_in(finding["surfaced"], ENGINE / "scaler.c") == read


def traced_cleanly(folder, *words, **keywords):
    traced = trace(folder, TRAIN, *words, **keywords)
    assert traced.process.returncode == 0, traced.process.stderr
    assert traced.findings == []
    assert traced.report["verdict"] == "clean"
    assert traced.report["totals"]["launches"] > 0
    return traced


@pytest.mark.parametrize(
    "words",
    [
        (),
        (*SHORT, "--amp"),
        (*SHORT, "--mixup"),
        (*SHORT, "--gpus", 2),
        (*SHORT, "--device", "cuda:1"),
        (*SHORT, "--gpus", 2, "--amp", "--mixup", "--epochs", 2),
    ],
    ids=str,
)
def test_a_healthy_run_is_clean_and_prints_the_same_as_without_the_shim(tmp_path, words):
    traced = traced_cleanly(tmp_path, *words)
    assert traced.process.stdout == run(TRAIN, *words, env=simulator()).stdout


def test_a_bare_preload_changes_nothing_either(tmp_path):
    traced = traced_cleanly(tmp_path, *SHORT, bare=True)
    assert traced.process.stdout == run(TRAIN, *SHORT, env=simulator()).stdout


def test_the_overflow_path_is_clean_with_the_right_mask(tmp_path):
    traced = traced_cleanly(tmp_path, "--amp", "--batch", 1, "--limit", 200, "--width", 32)
    assert re.search(r", [1-9]\d* steps? skipped", traced.process.stdout)


def test_saving_and_resuming_are_clean(tmp_path):
    traced_cleanly(tmp_path, *SHORT, "--amp", "--save", "model")
    traced = traced_cleanly(tmp_path, *SHORT, "--amp", "--resume", "model", "--epochs", 2)
    assert traced.process.stdout.startswith("epoch 2")


def test_recovering_from_out_of_memory_is_clean(tmp_path):
    traced = traced_cleanly(tmp_path, "--batch", 1280, sim="memory=2M")
    assert "accumulating gradients" in traced.process.stderr
    assert traced.sql("SELECT 1 FROM events WHERE api = 'cuMemAlloc' AND result != 0")


def test_every_device_buffer_is_named_and_freed(tmp_path):
    traced = traced_cleanly(tmp_path, *SHORT, "--gpus", 2, "--amp", "--mixup")
    rows = traced.sql("SELECT name, freed_event FROM allocations WHERE kind = 'device'")
    assert "classifier.weight" in dict(rows)
    assert [row for row in rows if None in row] == []

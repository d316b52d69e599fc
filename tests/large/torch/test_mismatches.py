"""The stray tensor's name, birth and cause, wherever PyTorch refuses it."""

import pytest

script = pytest.mark.script


# Which operand is odd, and its name


@script("""
    class Classifier(nn.Module):
        def __init__(self):
            super().__init__()
            self.trunk = nn.Linear(6, 6)
            self.head = nn.Linear(6, 100)

        def forward(self, images):
            return self.head(self.trunk(images))  # fails

    net = Classifier()
    net.to(DEV)  # moved
    fresh = nn.Sequential(nn.Dropout(), nn.Linear(6, 50), nn.Linear(50, 3))  # born
    net.head = fresh
    net(torch.ones(2, 6, device=DEV))
""")
def test_a_head_attached_after_the_move_is_named_with_all_its_tensors(run):
    run.check("net.head.1.weight", actual="cpu", expected="spare:0", confidence="certain")
    assert run.finding["api"] == "linear"
    assert run.finding["details"][:3] == [
        "operand 0: an unnamed temporary, float32[2, 6] on spare:0",
        "operand 1: net.head.1.weight, float32[50, 6] on cpu <- the odd one out",
        "operand 2: net.head.1.bias, float32[50] on cpu <- the odd one out",
    ]
    assert "attached after net was moved" in run.details
    assert run.points_at(run.related("the rest of net"), "moved")
    assert 'net.to("spare:0")' in run.finding["advice"]
    others = {"net.head.1.bias", "net.head.2.weight", "net.head.2.bias"}
    assert set(run.finding["left_behind"]) == others
    own = next(frame for frame in run.finding["stack"] if not frame.get("library"))
    assert own["source"].startswith("return self.head(")
    assert run.finding["stack"][0]["library"]


@script("""
    net = nn.Linear(4, 4)
    sample = torch.ones(4)  # born
    sample = sample.to(DEV)  # moved
    net(sample)  # fails
""")
def test_the_odd_one_is_not_always_on_the_cpu(run):
    run.check("sample", actual="spare:0", expected="cpu")
    assert run.points_at(run.related("last moved"), "moved")


@script("""
    net = nn.Linear(4, 4).to("spare:1")
    sample = torch.ones(2, 4, device="spare:0")  # born
    net(sample)  # fails
""")
def test_two_devices_of_one_kind_are_told_apart(run):
    run.check("sample", actual="spare:0", expected="spare:1")


@script("""
    net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4))
    net[1].to(DEV)
    net(torch.ones(2, 4))  # fails
""")
def test_a_part_that_was_moved_alone_is_judged_against_its_model(run):
    run.check("net.1.weight", actual="spare:0", expected="cpu")


@script("""
    import collections, dataclasses

    @dataclasses.dataclass
    class Sample:
        graph: object

    class Graph:
        __slots__ = ("pair", "unset")

    Pair = collections.namedtuple("Pair", "nodes edges")

    def make(device):
        graph = Graph()
        graph.pair = Pair(torch.ones(3, device=device), torch.ones(3, device=device))  # born
        return Sample(graph)

    batch = {"samples": [make(DEV), make("cpu"), make("cpu")]}
    scale = torch.ones(3, device=DEV)
    for sample in batch["samples"]:
        scale * sample.graph.pair.edges  # fails
""")
def test_a_tensor_is_found_through_every_kind_of_container(run):
    run.check("batch['samples'][1].graph.pair.edges")
    assert run.finding["left_behind"] == [
        "batch['samples'][1].graph.pair.nodes",
        "batch['samples'][2].graph.pair.nodes",
        "batch['samples'][2].graph.pair.edges",
    ]


@script("""
    def noisy(signal, *, loud):
        decoy = torch.ones(5)
        try:
            for _ in range(2):
                with torch.no_grad():
                    noise = [signal if loud else None, 1 + sum([
                        signal,
                        torch.ones(5),  # born
                    ])]
        finally:
            del decoy

    noisy(torch.ones(5, device=DEV), loud=True)
""")
def test_a_temporary_is_found_deep_in_an_expression(run):
    assert "object" not in run.finding
    assert "an unnamed temporary is on cpu" in run.finding["summary"]
    assert run.points_at(run.finding["origin"], "born")
    assert 'device="spare:0"' in run.finding["advice"]


@script("""
    def stream(signal):
        offset = torch.ones(5)  # born

        def shifted():
            yield signal
            yield torch.cat(tensors=(signal, offset[1:]))  # fails

        return list(shifted())

    stream(torch.ones(5, device=DEV))
""")
def test_a_view_goes_by_its_base_in_a_generator_and_a_closure(run):
    run.check("offset", api="cat")
    assert "a view of offset, float32[4] on cpu" in run.details


@script("""
    seeded = torch.Generator()  # born
    torch.rand(3, device=DEV, generator=seeded)  # fails
""")
def test_a_generator_is_an_operand(run):
    run.check("seeded", actual="cpu", expected="spare")
    assert "torch.Generator(device=" in run.finding["advice"]


@script("""
    scores = torch.ones(3, device=DEV)  # born
    scores.numpy()  # fails
""")
def test_numpy_wants_the_cpu(run):
    run.check("scores", actual="spare:0", expected="cpu")


@script("""
    table = torch.ones(9)  # born
    chosen = torch.tensor([1, 2]).to(DEV)
    table[chosen]  # fails
""")
def test_a_table_on_the_cpu_cannot_take_indices_from_a_device(run):
    run.check("table", actual="cpu")


@script("""
    net = nn.Conv2d(1, 1, 1).to(DEV)
    picture = torch.frombuffer(bytearray(16), dtype=torch.float32).view(1, 1, 2, 2)  # born
    net(picture)  # fails
""")
def test_a_convolutions_type_message_can_mean_a_device(run):
    run.check("picture", actual="cpu")


@script("""
    with torch.device("meta"):
        shift = torch.ones(3)
    values = torch.ones(3)  # born
    try:
        torch.add(shift, values)  # fails
    except RuntimeError:
        torch.ones(1)
""")
def test_meta_is_a_device_like_any_other(run):
    run.check("values", severity="warning", actual="cpu", expected="meta", count=1)


# Dtypes


@script("""
    stages = {"base": nn.Linear(4, 4).to(DEV).half()}
    stages["adapter"] = nn.Linear(4, 4).to(DEV)  # born
    hidden = stages["base"](torch.ones(2, 4, device=DEV).half())
    stages["adapter"](hidden)  # fails
""")
def test_a_float32_part_among_float16_ones_is_the_odd_one(run):
    run.check("stages['adapter'].weight", "dtype-mismatch", actual="float32", expected="float16")
    assert run.finding["advice"] == "call stages['adapter'].to(torch.float16)"


@script("""
    net = nn.Conv2d(1, 1, 1)
    picture = torch.ones(1, 1, 2, 2)  # born
    picture = picture.double()  # cast
    net(picture)  # fails
""")
def test_a_convolutions_type_message_can_mean_a_dtype(run):
    run.check("picture", "dtype-mismatch", actual="float64", expected="float32")
    assert run.points_at(run.related("moved or cast"), "cast")


@script("""
    logits = torch.ones(2, 3)
    labels = torch.zeros(2)  # born
    nn.functional.cross_entropy(logits, labels)  # fails
""")
def test_labels_that_must_be_integers_are_named(run):
    run.check("labels", "dtype-mismatch", actual="float32", expected="int64")


@script("""
    net = nn.LSTM(2, 2)
    series = torch.ones(1, 1, 2, dtype=torch.float64)  # born
    try:
        net(series)  # fails
    except (ValueError, RuntimeError):
        torch.ones(1)
""")
def test_a_refusal_that_a_module_raises_in_python_is_seen(run):
    run.check("series", "dtype-mismatch", "warning", expected="float32")


# Causes


@script("""
    class Masked(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(3, 3)
            self.mask = torch.ones(3)  # born
            self.table = torch.ones(2)

        def forward(self, x):
            return self.layer(x) * self.mask  # fails

    net = Masked().to(DEV)
    net(torch.ones(3, device=DEV))
""")
def test_a_plain_attribute_should_be_a_buffer(run):
    run.check("net.mask", left_behind=["net.table"])
    assert "net.mask is a plain attribute, which net.to() skips" in run.details
    assert 'register_buffer("mask"' in run.finding["advice"]


@script("""
    class Tower(nn.Module):
        def __init__(self):
            super().__init__()
            self.floors = [nn.Linear(3, 3) for _ in range(2)]  # born

        def forward(self, x):
            for floor in self.floors:
                x = floor(x)  # fails

    net = Tower().to(DEV)
    net(torch.ones(2, 3, device=DEV))
""")
def test_a_plain_list_should_be_a_module_list(run):
    run.check("net.floors[0].weight", advice="make net.floors an nn.ModuleList")
    assert "net.floors[1].bias" in run.finding["left_behind"]


@script("""
    weights = torch.ones(3)  # born
    weights.to(DEV)  # dropped
    torch.ones(3, device=DEV) * weights  # fails
""")
def test_a_dropped_result_is_pointed_out(run):
    run.check("weights", api="*")
    assert run.points_at(run.related("dropped"), "dropped")


@script("""
    weights = torch.ones(3)  # born
    copy = weights.to(DEV)
    copy * weights  # fails
""")
def test_a_result_that_was_kept_is_not_called_dropped(run):
    run.check("weights")
    assert "why:" not in run.details


@script("""
    torch.save({"mean": torch.ones(3)}, "statistics.pt")
    statistics = torch.load("statistics.pt")  # born
    torch.ones(3, device=DEV) - statistics["mean"]  # fails
""")
def test_a_tensor_from_disk_is_said_to_be(run):
    run.check("statistics['mean']")
    assert "loaded from disk" in run.details
    assert "map_location" in run.finding["advice"]


RESUME = """
    def train(net, optimizer, device):
        net(torch.ones(2, 3, device=device)).sum().backward()
        optimizer.step()  # fails

    net = nn.Linear(3, 2)
    earlier = torch.optim.AdamW(net.parameters())
    train(net, earlier, "cpu")
    optimizer = torch.optim.AdamW(net.parameters(), foreach={foreach})
    earlier.param_groups[0]["foreach"] = {foreach}
    torch.save(earlier.state_dict(), "optimizer.pt")
    optimizer.load_state_dict(torch.load("optimizer.pt"))  # born
    net.to(DEV)  # moved
    train(net, optimizer, DEV)
"""


@pytest.mark.parametrize(
    "foreach",
    [pytest.param(choice, marks=script(RESUME.format(foreach=choice))) for choice in (False, True)],
)
def test_optimizer_state_is_named_with_its_parameter(run, foreach):
    run.check("optimizer.state[net.weight]['exp_avg']", actual="cpu")
    assert "state was loaded before the model was moved" in run.details
    assert run.points_at(run.related("its parameter"), "moved")
    assert "optimizer.state[net.bias]['exp_avg_sq']" in run.finding["left_behind"]
    assert not any("step" in name for name in run.finding["left_behind"])


@script("""
    class Pairs(torch.utils.data.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):  # item
            return {"image": torch.ones(3), "label": torch.ones(3), "weight": torch.ones(3)}

    net = nn.Linear(3, 3).to(DEV)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    part = torch.utils.data.Subset(Pairs(), range(4))
    for epoch in range(3):
        for batch in torch.utils.data.DataLoader(part, batch_size=2, num_workers=1):  # born
            batch["image"] = batch["image"].to(DEV)
            label = batch["label"] if epoch == 2 else batch["label"].to(DEV)
            (net(batch["image"]) - label).sum().backward()  # fails
            optimizer.step()
        list(torch.utils.data.DataLoader([1, 2]))
""")
def test_a_workers_tensor_leads_to_the_dataset_and_is_placed_in_the_job(run):
    run.check("label", left_behind=["batch['weight']"])
    assert "came from a DataLoader worker, out of Pairs.__getitem__" in run.details
    assert run.points_at(run.related("worker"), "item")
    assert run.finding["position"][:2] == ["pass 3", "step 5"]
    assert run.finding["position"][2].endswith(" s in")


# Backward


@script("""
    class Clip(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.clone()

        @staticmethod
        def backward(context, gradient):
            limit = torch.ones(3)  # born
            return gradient * limit  # fails

    x = torch.ones(3, device=DEV, requires_grad=True)
    y = Clip.apply(x)  # forward
    y.sum().backward()  # surfaces
""")
def test_python_in_a_backward_pass_has_its_forward_line(run):
    run.check("limit")
    assert run.points_at(run.related("forward"), "forward")
    assert run.points_at(run.finding["surfaced"], "surfaces")


@script("""
    gain = nn.Parameter(torch.ones(3, device=DEV))
    frozen = nn.Linear(3, 1, bias=False).to(DEV).requires_grad_(False)  # born
    loss = (gain * frozen.weight).sum()  # fails
    frozen.cpu()
    loss.backward()  # surfaces
""")
def test_a_backward_operation_fails_at_its_forward_line(run):
    assert run.finding["stack"][0]["function"] == "<backward: MulBackward0>"
    assert run.points_at(run.finding["stack"], "fails")
    assert run.points_at(run.finding["surfaced"], "surfaces")
    assert run.finding["severity"] == "error"


# torch.compile


@script("""
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Linear(3, 3)
            self.last = nn.Identity()

        def forward(self, x):
            return self.last(self.first(x).relu())  # fails

    net = Net().to(DEV)
    net.last = nn.Linear(3, 1)  # born
    net = torch.compile(net, backend="eager")
    net(torch.ones(2, 3, device=DEV))
""")
def test_compile_names_the_real_tensor_and_the_traced_line(run):
    run.check("net.last.weight", actual="cpu", count=1)
    assert "attached after" in run.details


@script("""
    @torch.compile(backend="aot_eager")
    def shifted(x):
        shift = torch.ones(3)  # born
        return x.sin() + shift  # fails

    try:
        shifted(torch.ones(3, device=DEV))
    except RuntimeError:
        torch.ones(1)
""")
def test_compile_gives_the_birth_of_a_tensor_that_never_existed(run):
    run.check(None, severity="warning", actual="cpu", count=1)


@script("""
    @torch.compile(backend="eager")
    def project(x, matrix):
        return x @ matrix  # fails

    basis = torch.ones(3, 3, dtype=torch.float64)  # born
    project(torch.ones(2, 3), basis)
""")
def test_compile_reports_a_dtype_once(run):
    assert (run.finding["object"], run.finding["kind"]) == ("basis", "dtype-mismatch")
    assert run.finding["severity"] == "error"
    assert run.points_at(run.finding["origin"], "born")


# Warning or error


@script("""
    offset = torch.ones(3)  # born
    for attempt in range(5):
        try:
            torch.ones(3, device=DEV) + offset  # fails
        except RuntimeError:
            pass
    raise KeyError("something else")
""")
def test_survived_refusals_fold_into_a_warning_whatever_ends_the_program(run):
    run.check("offset", severity="warning", count=5)


@script("""
    here, first, second = torch.ones(3, device=DEV), torch.ones(3), torch.ones(3)
    try:
        here + first
    finally:
        try:
            here + second
        except RuntimeError:
            torch.ones(1)
""")
def test_the_refusal_that_ended_the_program_is_the_error(run):
    found = [(finding["object"], finding["severity"]) for finding in run.findings]
    assert found == [("first", "error"), ("second", "warning")]


@script("""
    import sys
    offset = torch.ones(3)
    try:
        torch.ones(3, device=DEV) + offset  # fails
    except RuntimeError as error:
        sys.exit(f"training failed: {error}")
""")
def test_catching_only_to_exit_is_an_error(run):
    run.check("offset")


@script("""
    import threading
    offset = torch.ones(3)

    def work():
        torch.ones(3, device=DEV) + offset  # fails

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
""")
def test_a_thread_that_dies_of_it_is_an_error(run):
    run.check("offset")
    assert run.status == 0
    assert "Exception in thread" in run.output


@script("""
    class Items(torch.utils.data.Dataset):
        basis = None

        def __len__(self):
            return 1

        def __getitem__(self, index):
            return torch.ones(2, 2) @ self.basis  # fails

    items = Items()
    items.basis = torch.ones(2, 2, dtype=torch.float64)  # born
    list(torch.utils.data.DataLoader(items, num_workers=1))
""")
def test_a_refusal_in_a_worker_is_an_error_when_the_main_process_dies_of_it(run):
    run.check("items.basis", "dtype-mismatch", count=1)


# Out of memory


HOARD = """
    import spare
    spare.library.spare_limit(1 << 20, {reports_blocks})
    cache = torch.ones(50_000, device=DEV)  # second
    history = []
    while True:
        history.append(torch.empty(25_000, device=DEV))  # born # fails
"""


@pytest.mark.parametrize(
    "reports_blocks",
    [pytest.param(on, marks=script(HOARD.format(reports_blocks=on))) for on in (True, False)],
)
def test_out_of_memory_gives_the_holders_by_line(run, reports_blocks):
    run.check(None, "out-of-memory")
    assert "out of memory on spare:0" in run.finding["summary"]
    assert run.finding["details"][0].strip().startswith("781.2 KiB in 8 blocks from script")
    assert run.points_at(run.related("195.3 KiB"), "second")


@script("""
    import spare
    spare.library.spare_limit(1 << 20, True)
    x = torch.ones(25_000, device=DEV, requires_grad=True)
    while True:
        x = x.exp()  # born # fails
""")
def test_memory_that_only_autograd_holds_is_counted(run):
    run.check(None, "out-of-memory")
    assert "in 9 blocks" in run.finding["details"][0]


@script("""
    import spare
    spare.library.spare_limit(1 << 20, True)
    size = 1 << 22
    while True:
        try:
            torch.empty(size, device=DEV)
            break
        except torch.cuda.OutOfMemoryError:
            size //= 2
""")
def test_probing_for_the_size_that_fits_is_clean(run):
    run.check_clean()


# Doing no harm


@script("""
    x = torch.ones(4, 2, device=DEV)
    x / torch.tensor(3.0)
    x[torch.tensor([1, 3])]
    x[torch.tensor([True, False, False, True])]
    x[1] = torch.zeros(2)
    x.copy_(torch.ones(4, 2, dtype=torch.float64))
    x.half() * x
    for mistake in (lambda: x @ x, lambda: x.view(3), lambda: x.sum(dim=7)):
        try:
            mistake()
        except (RuntimeError, IndexError):
            pass
    try:
        raise RuntimeError("my inputs must be on the same device")
    except RuntimeError:
        pass
    net = nn.Linear(2, 2).to(DEV)
    optimizer = torch.optim.Adam(net.parameters())
    for _ in range(3):
        net(x).sum().backward()
        optimizer.step()
""")
def test_legal_mixes_and_other_errors_are_clean(run):
    run.check_clean()


@script("""
    net = nn.Linear(2, 2)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    @torch.compile(backend=backend)
    def step():
        optimizer.step()

    import warnings
    warnings.filterwarnings("error", ".*(devtrace|native).*")
    for x in torch.utils.data.DataLoader(torch.ones(3, 2)):
        torch.compile(net, backend=backend, fullgraph=True)(x).sum().backward()
        step()
    assert 1 <= len(graphs) <= 2, graphs
    assert not any("devtrace" in str(reason) for reason in torch._dynamo.utils.counters.values())
""")
def test_compiled_training_is_clean_and_compiles_none_of_the_tracer(run):
    run.check_clean()


@script("""
    import gc, weakref
    gc.disable()

    def attempt():
        here, stray = torch.ones(3, device=DEV), torch.ones(3)
        watched = weakref.ref(here), weakref.ref(stray)
        try:
            here + stray  # fails
        except RuntimeError:
            pass
        del here, stray
        assert [reference() for reference in watched] == [None, None]

    attempt()
    assert not gc.isenabled()
""")
def test_no_tensor_is_kept_alive(run):
    assert run.status == 0, run.output
    run.check("stray", severity="warning")


@script("""
    calls = []

    def trap(name):
        def method(*arguments, **keywords):
            calls.append(name)
            raise AttributeError(name)
        return method

    names = "__getattribute__ __getattr__ __iter__ __len__ __eq__ __repr__ __bool__ items keys"
    traps = {name: trap(name) for name in names.split()}
    traps |= {"__class__": property(trap("class")), "__hash__": lambda self: calls.append(0) or 1}
    Meta = type("Meta", (type,), {name: trap(name) for name in ("__eq__", "__getattr__")})
    Meta.__hash__ = lambda self: calls.append("hash") or 1
    Holder, Table, Row = (Meta("Trap", (base,), dict(traps)) for base in (object, dict, list))

    class Watched(torch.Tensor):
        shape = device = dtype = property(trap("property"))

        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            calls.append("torch function")
            return super().__torch_function__(function, types, args, kwargs)

    def build():
        holder = Holder()
        stray = torch.ones(3)
        row = Row([stray, torch.ones(2).as_subclass(Watched)])
        holder.table = Table({"row": row, Holder(): []})
        return holder, lambda: torch.ones(3, device=DEV) + stray  # fails

    holder, attempt = build()
    calls.clear()
    try:
        attempt()
    except RuntimeError:
        assert calls == [], calls
""")
def test_none_of_the_programs_code_is_run(run):
    assert run.status == 0, run.output
    run.check("holder.table['row'][0]", severity="warning", left_behind=["holder.table['row'][1]"])


@script("""
    for number in range(40):
        source = "\\n" * number + "stray = torch.ones(3)"
        exec(compile(source, f"cell_{number}.py", "exec"))
    torch.ones(3, device=DEV) + stray  # fails
""")
def test_code_at_a_reused_address_does_not_get_the_old_lines(run):
    run.check("stray")
    assert (run.finding["origin"][0]["file"], run.finding["origin"][0]["line"]) == (
        "cell_39.py",
        40,
    )


@script("""
    größe = {"a\\0\\udcff\\x1b[2J'": torch.ones(3)}
    torch.ones(3, device=DEV) + größe["a\\0\\udcff\\x1b[2J'"]  # fails
""")
def test_odd_names_stay_text(run):
    run.check("""größe["a\\x00\\udcff\\x1b[2J'"]""")

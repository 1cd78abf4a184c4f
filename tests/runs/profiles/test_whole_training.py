"""What a profile says about epochs, threads, leaks, modes, libraries and compiled code."""

import pytest

from support import FEW_STEPS, cost_at, top_line, training_script


def line_of(project, text, path="train.py"):
    return project.place_of(path, text)[1]


def names_in(parts, above=()):
    for part in parts:
        yield ".".join(path := (*above, part["name"]))
        yield from names_in(part["parts"], path)


def assert_adds_up(parts, ms):
    assert sum(part["ms"] for part in parts) == pytest.approx(ms)
    for part in parts:
        if part["parts"]:
            assert_adds_up(part["parts"], part["ms"])


EPOCHS = """
    import time
    import torch
    from torch.utils.data import DataLoader, Dataset

    class Blur:
        def __call__(self, x):
            time.sleep(0.002)
            return x

    class Images(Dataset):
        def __len__(self):
            return 4000

        def __getitem__(self, index):
            return Blur()(torch.randn(4))

    def evaluate():
        for batch in DataLoader(torch.randn(400, 4)):
            time.sleep(0.1)

    def save_checkpoint():
        time.sleep(1.0)

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = DataLoader(Images(), batch_size=4, num_workers=1)
    for epoch in range(30):
        for x in loader:
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()
        evaluate()
        save_checkpoint()
"""


def test_work_between_epochs_is_scaled_to_the_real_epoch(project):
    project.write("train.py", EPOCHS)
    record = project.record("profile", "train.py", *FEW_STEPS)
    work = {found["kind"]: found for found in record["periodic"]}
    evaluation, saving = work["evaluation"], work["saving"]
    assert (evaluation["line"], evaluation["every"]) == (line_of(project, "400, 4"), 1000)
    assert 0.9 * 400 * 100 < evaluation["ms"] < 2 * 400 * 100
    assert (saving["line"], saving["every_epochs"]) == (line_of(project, "sleep(1.0)"), 1)
    training = record["training"]
    assert (training["steps"], training["is_whole"]) == (30_000, True)
    assert training["parts_ms"]["saving"] == pytest.approx(30 * saving["ms"])
    whole_ms = sum(training["parts_ms"].values())
    assert evaluation["share"] == pytest.approx(30 * evaluation["ms"] / whole_ms)
    assert "data.Images.Blur" in names_in(record["parts"])

    assert project.profine("report").code == 0
    page = next(project.root.glob("profine_output/**/report.html")).read_text()
    assert "Where the whole run goes" in page
    assert "would cost 5%" in page


HELPERS = """
    import multiprocessing, queue, threading, time
    from concurrent.futures import ThreadPoolExecutor

    def produce():
        while True:
            time.sleep(0.04)  # reading
            batches.put(1)

    def monitor():
        while True:
            time.sleep(0.5)

    def decode(_):
        time.sleep(0.02)  # decoding

    batches = queue.Queue(2)
    threading.Thread(target=monitor, daemon=True).start()
"""


@pytest.mark.parametrize(
    ("setup", "step", "line"),
    [
        ("threading.Thread(target=produce, daemon=True).start()", "batches.get()", "# reading"),
        ("pool = multiprocessing.Pool(2)", "pool.map(decode, range(4))", "# decoding"),
        pytest.param(
            "pool = ThreadPoolExecutor(2)",
            "list(pool.map(decode, range(4)))",
            "# decoding",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_waiting_for_a_thread_or_a_pool_is_charged_to_its_lines(project, setup, step, line):
    project.write("train.py", training_script(imports=HELPERS, setup=setup, step=step))
    record = project.record("profile", "train.py", *FEW_STEPS)
    assert top_line(record) == project.place_of("train.py", line)
    assert record["lines"][0]["runs_in_helper"]
    assert line_of(project, "sleep(0.5)") not in [cost["line"] for cost in record["lines"]]


HOLDS_THE_INTERPRETER = """
    import queue, threading

    def produce():
        while True:
            sum(range(1_500_000))  # counting
            batches.put(1)

    batches = queue.Queue(2)
    threading.Thread(target=produce, daemon=True).start()
"""


def test_a_thread_pays_for_the_lines_that_it_holds_up(project):
    script = training_script(imports=HOLDS_THE_INTERPRETER, step="batches.get(); time.sleep(0.002)")
    project.write("train.py", f"import time\n{script}")
    record = project.record("profile", "train.py")
    assert top_line(record) == project.place_of("train.py", "# counting")


LEAKS = """
    import types
    import torch
    from torch import nn

    class Center(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.zeros(64))

        def forward(self, x):
            wide = x.repeat(4, 1)
            self.mean = 0.9 * self.mean + 0.1 * wide.square().mean(0)
            return x

    class Meter:
        total = count = 0

        def update(self, value):
            self.total += value
            self.count += 1
            self.average = self.total / self.count

    def remembering():
        memory = {}
        def remember(step, x):
            memory[step] = types.SimpleNamespace(state=x)
        return remember

    model = nn.Sequential(nn.Linear(64, 64), Center())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    meter, remember, losses = Meter(), remembering(), []
    for step in range(10_000):
        optimizer.zero_grad()
        loss = model(torch.randn(32, 64)).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
        squashed = model[0].weight.tanh()
        meter.update(squashed.mean())
        state = torch.randn(10_000)
        remember(step, state)
"""


def test_each_leak_is_blamed_on_the_line_that_keeps_it(project):
    project.write("train.py", LEAKS)
    record = project.record("profile", "train.py", *FEW_STEPS)
    keepers = {found["line"]: found["kept_at"]["line"] for found in record["growth"]}
    for allocating, keeping in {
        "x.repeat": "0.9 * self.mean",
        "tanh()": "self.total +=",
        "randn(10_000)": "memory[step]",
    }.items():
        assert keepers[line_of(project, allocating)] == line_of(project, keeping)
    memory, growth = record["memory"], sum(found["bytes_per_step"] for found in record["growth"])
    assert memory["steps_until_full"] == memory["headroom_bytes"] // growth


def test_a_line_that_grows_slower_is_named_and_a_caught_error_stops_nothing(project):
    step = """
        time.sleep(0.0002 * step)
        try:
            optimizer.step(lambda: 1 / (step % 7))
        except ZeroDivisionError:
            pass
    """
    script = training_script(imports="import time", step=step, steps=1000)
    project.write("train.py", script.replace("    optimizer.step()\n", ""))
    record = project.record("profile", "train.py")
    assert [found["line"] for found in record["slowdowns"]] == [line_of(project, "sleep")]


BLOCKS = """
    import settings
    import torch
    from torch import nn
    from torch.utils.checkpoint import checkpoint

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.mlp = nn.LayerNorm(128), nn.Linear(128, 128)

        def forward(self, x):
            return self.mlp(self.norm(x))

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(*(Block() for _ in range(12)))

        def forward(self, x, attention_mask):
            x = checkpoint(self.layers[0], x, use_reentrant=False)
            return self.layers(x)

    model = Encoder()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    mask = torch.arange(16) < torch.tensor([[2], [4], [2], [8]])
    for step in range(10_000):
        loss = model(torch.randn(4, 16, 128), mask).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


def test_modes_padding_modules_and_limits(project):
    project.write("settings.py", "import torch\ntorch.autograd.set_detect_anomaly(True)\n")
    project.write("train.py", BLOCKS)
    record = project.record("profile", "train.py", *FEW_STEPS)
    modes = {mode["name"]: mode for mode in record["modes"]}
    assert modes.keys() == {"anomaly_detection", "activation_checkpointing"}
    assert modes["anomaly_detection"]["switch"] == {"file": "settings.py", "line": 2}
    assert top_line(record) == ("settings.py", 2)
    assert project.record("interpret")["bound"] == "mode"
    first = project.record("suggest")["suggestions"][0]
    assert (first["rule"], first["share"]) == ("anomaly_detection", modes[first["rule"]]["share"])
    recomputed = cost_at(record, project.place_of("train.py", "x = checkpoint"))["bounds_ms"][
        "mode"
    ]
    assert modes["activation_checkpointing"]["ms"] == pytest.approx(recomputed)

    padding = record["padding"]
    assert padding["line"] == line_of(project, "loss = model")
    assert (padding["share"], padding["share_at_longest"]) == (0.75, 0.5)

    assert any(name.endswith("layers.*.mlp") for name in names_in(record["parts"]))
    assert_adds_up(record["parts"], sum(record["phases_ms"].values()))
    for line in record["lines"]:
        assert sum(found["ms"] for found in line["operators"]) <= line["cost_ms"] * 1.000001
    flops = sum(line["flops"] or 0 for line in record["lines"])
    assert flops == pytest.approx(record["arithmetic"]["flops_per_step"])
    assert record["arithmetic"]["flops_per_second"] < record["peaks"]["flops_per_second"]


def test_a_mode_is_traced_to_its_key(project):
    project.write("run.yaml", "seed: 1\ndebug:\n  anomalies: false\n  deterministic: true\n")
    setup = """
        debug = yaml.safe_load(open("run.yaml"))["debug"]
        torch.use_deterministic_algorithms(debug["deterministic"])
    """
    project.write("train.py", training_script(imports="import yaml", setup=setup))
    (mode,) = project.record("profile", "train.py")["modes"]
    assert mode["name"] == "deterministic_algorithms"
    assert mode["switch"]["line"] == line_of(project, "use_deterministic")
    assert mode["setting"] == {"file": "run.yaml", "line": 4}
    assert mode["share"] is not None


COMPILED = """
    import torch

    weight = torch.randn(256, 256, requires_grad=True)

    @torch.compile
    def loss_of(x, mode):
        product = x @ weight
        squashed = product.sigmoid()
        waves = squashed.sin().exp()
        torch._dynamo.graph_break()
        return waves.mean() if mode == "mean" else waves.mean().neg()

    optimizer = torch.optim.SGD([weight], lr=0.01)
    for step in range(10_000):
        optimizer.zero_grad()
        loss_of(torch.ones(512, 256), "mean" if step else "negative").backward()
        optimizer.step()
"""


@pytest.mark.slow
def test_compiled_kernels_are_charged_to_their_lines_wherever_those_move(project):
    for script in (COMPILED, "\n" + COMPILED):
        project.write("train.py", script)
        record = project.record("profile", "train.py", *FEW_STEPS)
        product, squashed, waves = (
            cost_at(record, project.place_of("train.py", text))
            for text in ("@ w", "sigmoid", "sin")
        )
        assert product["flops"] == pytest.approx(2 * 2 * 512 * 256 * 256)
        assert product["operators"][0]["name"] == "aten::mm"
        assert 0 < product["backward_ms"] < product["cost_ms"]
        assert 0 < squashed["fused_ms"] < waves["fused_ms"]
        events = {(e["kind"], e["line"]): e for e in record["compilation"]["events"]}
        assert events["graph_break", line_of(project, "graph_break")]["ms"] > 0
        recompile = events["recompile", line_of(project, "if mode ==")]
        assert (recompile["reason"], recompile["count"]) == ("mode == 'negative'", 1)
        assert recompile["ms"] > 0


def test_the_collectors_pauses_are_charged_to_the_line_that_causes_them(project):
    step = "copied = [[n] for n in range(8000)]"
    project.write("train.py", training_script(step=step))
    record = project.record("profile", "train.py", *FEW_STEPS)
    (pauses,) = (work for work in record["periodic"] if work["kind"] == "garbage_collection")
    assert pauses["line"] == line_of(project, "copied")
    assert record["phases_ms"]["garbage collection"] == pytest.approx(
        pauses["ms"] / pauses["every"]
    )


@pytest.mark.slow
def test_waiting_for_many_steps_does_not_raise_the_peak_memory(project):
    script = (
        training_script().replace("Linear(4, 1)", "Linear(4, 256)").replace("(8, 4)", "(96, 4)")
    )
    project.write("train.py", script)
    at_once, late = (
        project.record("profile", "train.py", "--detail", "timing", "--wait", wait)["memory"]
        for wait in (0, 6000)
    )
    assert late["peak_bytes"] < 1.05 * at_once["peak_bytes"]

"""Where the hours of a whole run go. Each script in data/hours has its answer in its first line."""

import json
import os
import re
import subprocess
import sys

import pytest

from support import REPOSITORY, cost_at, training_script

CASES = REPOSITORY / "tests" / "data" / "hours"


@pytest.fixture
def one_core():
    allowed = os.sched_getaffinity(0)
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    os.sched_setaffinity(0, {sorted(allowed)[worker % len(allowed)]})
    yield
    os.sched_setaffinity(0, allowed)


def write_case(project, name, *replacements):
    text = (CASES / f"{name}.py").read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    project.write("train.py", text)


def profile(project, *options):
    """The printed profile, with each row on one line, and its record."""
    result = project.profine("profile", "train.py", *options)
    assert result.code == 0, result.err
    record = project.context.store.folder / "profile" / "profile_record.json"
    found = json.loads(record.read_text())
    if training := found["training"]:
        assert sum(line["share"] for line in training["lines"]) <= 1.000001
    return " ".join(result.out.split()), found


def profile_of(project, name, *replacements):
    write_case(project, name, *replacements)
    return profile(project)


def line_of(project, text="# here"):
    return project.place_of("train.py", text)[1]


def share_of(record, part):
    parts = record["training"]["parts_ms"]
    return parts[part] / sum(parts.values())


def test_start_up_gets_its_line_and_the_first_suggestion(project):
    printed, record = profile_of(project, "cat_at_start", ("1500", "1000"))
    top = record["training"]["lines"][0]
    assert (top["line"], list(top["parts_ms"])) == (line_of(project), ["start-up"])
    assert re.search(rf"Source train.py:{line_of(project)} \d+% [\d.]+ m?s in start-up", printed)
    assert record["warnings"] == []  # A short script is not started twice.
    first = project.record("suggest")["suggestions"][0]
    assert (first["rule"], first["run_share"]) == ("cat_in_loop", pytest.approx(top["share"]))
    assert "of the run is start-up" in project.record("interpret")["summary"]


def test_workers_that_copy_a_dataset_are_seen(project):
    printed, record = profile_of(project, "copy_on_read")
    (growth,) = record["host_memory"]["growth"]
    assert (growth["place"]["line"], growth["cause"]) == (line_of(project), "copied_by_workers")
    assert 300e6 < growth["limit_bytes"] < 800e6
    assert "workers copy Scenes.notes" in printed
    assert "in all its processes" in printed


def test_a_cycle_that_keeps_every_batch_is_named(project):
    printed, record = profile_of(project, "cycle_keeps")
    assert "keeps 1.57 MB a step in an itertools.cycle; at this rate, memory runs out" in printed
    assert record["warnings"] == []


def test_figures_that_stay_open_are_found_across_epochs(project):
    _, record = profile_of(project, "open_figures")
    (growth,) = record["host_memory"]["growth"]
    assert (growth["place"]["line"], growth["per"]) == (line_of(project), "epoch")
    assert 9e6 < growth["bytes"] < 12e6


def test_denormals_are_named(project):
    write_case(project, "denormals")
    printed, record = profile(project, "--wait", 900)
    assert [(mode["name"], mode["switch"]["line"]) for mode in record["modes"]] == [
        ("denormals", line_of(project))
    ]
    assert "hold denormal floats" in printed


def test_a_trainers_evaluation_is_not_called_dispatch(project):
    printed, record = profile_of(project, "eval_often")
    (work,) = record["periodic"]
    assert (work["kind"], work["every"]) == ("evaluation", 10)
    assert work["share"] == pytest.approx(share_of(record, "evaluation"))
    assert share_of(record, "evaluation") > 2 * share_of(record, "steps")
    assert sum(record["phases_ms"].values()) < work["ms"] / 10
    assert "would cost 5%" in printed


def test_a_recompilation_inside_torch_is_listed_at_its_caller(project):
    _, record = profile_of(project, "lr_recompiles")
    (event,) = (e for e in record["compilation"]["events"] if e["kind"] == "recompile")
    assert event["line"] == line_of(project, "opt.step()")
    assert "['lr']" in event["reason"]
    assert record["training"]["parts_ms"]["compiling"] >= event["ms"]


def test_more_threads_than_cores_are_charged_to_their_line(project, one_core):
    printed, record = profile_of(project, "many_threads")
    (mode,) = record["modes"]
    assert (mode["name"], mode["switch"]["line"]) == ("extra_threads", line_of(project))
    assert "more threads than the job has cores" in printed


def test_periodic_work_has_one_share(project):
    printed, record = profile_of(project, "plot_each_episode")
    (saving,) = (work for work in record["periodic"] if work["kind"] == "saving")
    assert saving["share"] == pytest.approx(cost_at(record, ("train.py", saving["line"]))["share"])
    assert 0.3 < saving["share"] < 1
    assert "Whole run not estimated: its loops do not tell" in printed


def test_equal_loaders_cost_the_same(project):
    _, record = profile_of(project, "two_loaders")
    heads, tails = (
        cost_at(record, project.place_of("train.py", f"next({name})"))["bounds_ms"]["input"]
        for name in ("heads", "tails")
    )
    assert heads == pytest.approx(tails)
    assert heads + tails <= record["phases_ms"]["data"]
    assert [work for work in record["periodic"] if work["share"]] == []


def test_a_second_training_is_said_to_be_unseen(project):
    printed, record = profile_of(project, "two_stages")
    second = line_of(project, "Linear(16, 16)")
    assert [(found["line"], found["kind"]) for found in record["unseen"]] == [
        (second, "another_training")
    ]
    assert "This training about" in printed
    assert "Whole run" not in printed


def test_a_worker_that_takes_the_core_pays_for_it(project, one_core):
    _, record = profile_of(project, "worker_shares_core", ("range(150)", "range(1500)"))
    assert cost_at(record, project.place_of("train.py", "np.sort"))["share"] > 0.15


@pytest.mark.slow
def test_sorted_batches_give_the_true_length(project):
    _, record = profile_of(project, "sorted_lengths")
    printed = subprocess.check_output([sys.executable, "train.py"], text=True)
    real_s = float(re.search(r"whole run: ([\d.]+) s", printed)[1])
    assert record["training"]["parts_ms"]["steps"] / 1000 == pytest.approx(real_s, rel=0.5)


def test_a_deadlock_ends_the_run_with_each_ranks_line(project):
    write_case(project, "uneven_ranks")
    message = project.error("profile", "train.py")
    backward, barrier = line_of(project, "loss.backward"), line_of(project, "dist.barrier")
    assert (
        f"stopped at step 21: rank 0 is waiting in backward at train.py:{backward}; "
        f"rank 1 is waiting in barrier at train.py:{barrier}."
    ) in message


STUCK_WORKER = """
    import threading
    import torch

    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 1000

        def __getitem__(self, index):
            if index == 7:
                threading.Event().wait()  # here
            return torch.randn(4)

    weight = torch.ones(4, requires_grad=True)
    for x in torch.utils.data.DataLoader(Rows(), num_workers=2):
        (x * weight).sum().backward()
"""


@pytest.mark.slow
def test_a_stuck_worker_is_named_long_before_the_timeout(project):
    project.write("train.py", STUCK_WORKER)
    result = project.profine("profile", "train.py", "--timeout", 30)
    told = (
        f"stopped at step 8: the script is waiting in the loader at "
        f"train.py:{line_of(project, 'for x in')}; worker 1 is at train.py:{line_of(project)}."
    )
    notice, error = (line for line in result.err.splitlines() if told in line)
    assert "Cancel the run" in notice
    assert error.startswith("error: ")
    assert "Raise --timeout" not in error


BY_HAND = """
    import time, types
    import torch

    def evaluate():
        model.eval()
        for _ in range(10):
            model(torch.randn(8, 4))
            time.sleep(0.03)  # evaluating
        model.train()

    def save_checkpoint():
        time.sleep(0.2)  # saving

    class Slow(torch.nn.Linear):
        def forward(self, x):
            time.sleep(0.002)
            return super().forward(x)

    args = types.SimpleNamespace(every=2500, dry_run=False, upload=False)
    model = Slow(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    step = 0

    def train_one_epoch(batches):
        global step
        for start in batches:
            model(torch.randn(8, 4)).square().mean().backward()
            optimizer.step()
            step += 1
            if step % args.every == 0 and step > 10_000:
                evaluate()
            if args.upload and not step % 7000:
                time.sleep(60)
            if args.dry_run:
                break

    for epoch in range(200):
        train_one_epoch(range(0, 40_000, 8))
        time.sleep(0.1)  # shuffling
        if (epoch + 1) % 50 == 0:
            save_checkpoint()
    evaluate()  # after
"""


def test_rare_work_is_made_due_and_scaled_without_a_loader(project):
    project.write("train.py", BY_HAND)
    printed, record = profile(project)
    assert (record["training"]["steps"], record["training"]["steps_per_epoch"]) == (10**6, 5000)
    parts = record["training"]["parts_ms"]
    for part, times, ms in (("evaluation", 400, 320), ("saving", 4, 200), ("other", 200, 100)):
        assert 0.9 * times * ms < parts[part] < 2 * times * ms
    assert [(found["line"], found["kind"]) for found in record["unseen"]] == [
        (line_of(project, "# after"), "after_training")
    ]
    assert "Whole run about" in printed


LIGHTNING = """
    import time
    import lightning, torch
    from torch.utils.data import DataLoader

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def training_step(self, x):
            return self.layer(x).square().mean()

        def validation_step(self, x):
            time.sleep(0.05)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    trainer = lightning.Trainer(
        max_epochs=3, val_check_interval=5000, logger=False, enable_checkpointing=False
    )
    trainer.fit(Model(), DataLoader(torch.randn(20_000, 4)), DataLoader(torch.randn(200, 4)))
"""


@pytest.mark.slow
@pytest.mark.parametrize(("interval", "every"), [("5000", 5000), ("1.0", 20_000)])
def test_lightnings_validation_is_scaled(project, interval, every):
    project.write("train.py", LIGHTNING.replace("interval=5000", f"interval={interval}"))
    _, record = profile(project)
    (work,) = (each for each in record["periodic"] if each["kind"] == "evaluation")
    assert work["every"] == every
    assert 0.9 * 200 * 50 < work["ms"] < 2 * 200 * 50


def test_an_uneven_step_has_its_line(project):
    # A busy machine adds some 10 ms to any step, which would hide a shorter pause.
    step = "time.sleep(0.15 if step % 3 == 0 else 0.02)  # here"
    project.write("train.py", training_script(imports="import time", step=step))
    _, record = profile(project, "--detail", "lines")
    assert record["unevenness"]["place"]["line"] == line_of(project)


SAVES_IN_EACH_STEP = """
    import time
    import torch

    def save_progress():
        time.sleep(0.04)

    weight = torch.ones(4, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.01)
    loader = torch.utils.data.DataLoader(torch.randn(300, 4))
    for epoch in range(50):
        for x in loader:
            (x * weight).sum().backward()
            optimizer.step()
            save_progress()
        time.sleep(0.2)  # here
"""


def test_the_rest_of_an_epochs_last_step_is_not_work_between_epochs(project):
    project.write("train.py", SAVES_IN_EACH_STEP)
    _, record = profile(project, "--steps", 8)
    assert set(record["training"]["parts_ms"]) == {"start-up", "steps", "other"}
    assert [work["line"] for work in record["periodic"]] == [line_of(project)]

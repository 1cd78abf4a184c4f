"""Edits whose first gradients are right, and whose training may still be wrong."""

import tomllib

import pytest

from checked_scripts import SCRIPTS, opened, subjects_in
from support import quick_script

CASES = tomllib.loads((SCRIPTS / "cases.toml").read_text())
NAMED = {
    "bf16_hiding_a_bug": "in float64",
    "frozen_batch_norm_statistics": "running_",
    "average_no_longer_updated": "average",
    "evaluation_in_training_mode": "average",
    "another_schedule": "lr",
    "workers_that_miss_set_epoch": "epoch 2",
    "never_reshuffled": "epoch 2",
    "cached_augmentation": "epoch 2",
}


@pytest.fixture(scope="module")
def subject_of(tmp_path_factory):
    with subjects_in(tmp_path_factory) as subject:
        yield subject


@pytest.mark.any_device
@pytest.mark.parametrize("name", CASES)
def test_each_case_gets_its_answer(subject_of, name):
    case = CASES[name]
    result = subject_of(case["script"]).check(*case["replace"])
    assert result.status == case["answer"], result.reasons
    assert NAMED.get(name, "") in result.reasons[0]


def test_the_verdict_says_what_it_covered(subject_of):
    coverage = subject_of("resnet.py").check(*CASES["channels_last"]["replace"]).coverage
    assert (coverage.epochs, coverage.not_reached, coverage.changes_not_run) == (3, [], [])
    assert {"state", "later_epochs", "evaluation", "saving", "schedules"} <= set(coverage.compared)
    coverage = subject_of("padded.py").check(("tokens == 0", "tokens < 1")).coverage
    assert coverage.not_reached == ["evaluation", "saving"]


EPOCHS = """
    import time
    import torch
    import torch.nn.functional as F
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.drop, self.last = nn.Linear(4, 8), nn.Dropout(0.1), nn.Linear(8, 1)
            self.scale = 1.0
        def forward(self, x):
            hidden = self.first(x)
            hidden = hidden.tanh()
            return self.last(self.drop(hidden))

    data = TensorDataset(torch.randn(4000, 4), torch.randn(4000, 1))
    loader, held_out = DataLoader(data, 8, shuffle=True), DataLoader(data, 16)
    model = Net()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 30)
    average = {name: p.detach().clone() for name, p in model.named_parameters()}
    for epoch in range(100):
        began = time.time()
        model.train()
        for x, y in loader:
            loss = F.mse_loss(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 50)
            optimizer.step()
            for name, p in model.named_parameters():
                average[name].lerp_(p.detach(), 0.01)
        schedule.step()
        model.eval()
        errors = [F.l1_loss(model(x), y).item() for x, y in held_out]
        print(f"epoch {epoch}: error {sum(errors) / len(errors):.6f}, {time.time() - began:.4f} s")
        torch.save({"model": model.state_dict(), "average": average}, f"epoch{epoch}.pt")
"""


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("0.01)", "0.02)", "average"),
        ("model.eval()", "pass", "output"),
        ("F.l1_loss", "F.mse_loss", "error"),
        ('"average": average', '"average": model.state_dict()', "average/"),
        ("error {sum(errors) / len(errors):.6f}, ", "", "no longer prints"),
        ("torch.save(", "print(", "never saves"),
        ("F.l1_loss(model(x), y).item()", "0.0", "never evaluates"),
        ("nn.utils.clip_grad_norm_(model.parameters(), 50)", "pass", "clipped"),
        ("optimizer, 30", "optimizer, 40", "step_size"),
        ("for x, y in loader:", "for x, y in loader if epoch < 6 else held_out:", "step 19"),
    ],
    ids=[
        "variable",
        "mode",
        "metric",
        "saved",
        "unprinted",
        "unsaved",
        "unevaluated",
        "unclipped",
        "late_schedule",
        "late_epoch",
    ],
)
def test_a_mistake_outside_the_step_is_named(subject_of, old, new, named):
    result = subject_of("train.py", EPOCHS).check((old, new))
    assert result.status == "different", result.reasons
    assert named in result.reasons[0]


@pytest.mark.slow
def test_a_checkpoint_that_is_saved_with_keywords_is_compared(subject_of):
    edits = (
        ("torch.save({", 'torch.save(f=f"epoch{epoch}.pt", obj={'),
        (', f"epoch{epoch}.pt")', ")"),
    )
    result = subject_of("train.py", EPOCHS).check(*edits)
    assert result.status == "same", result.reasons
    assert "saving" in result.coverage.compared


def test_an_edit_of_the_evaluation_is_proven_though_it_prints_another_time(subject_of):
    edit = "errors = [", "time.sleep(0.01)\n    with torch.no_grad(): errors = ["
    result = subject_of("train.py", EPOCHS).check(edit)
    assert result.status == "same", result.reasons
    assert "evaluation" in result.coverage.compared


@pytest.mark.slow
def test_clipping_by_hand_and_compiling_in_each_epoch_are_the_same(subject_of):
    clipping = (
        "norm = torch.stack([p.grad.norm() for p in model.parameters()]).norm()\n"
        "        for p in model.parameters(): p.grad *= (50 / (norm + 1e-6)).clamp(max=1)"
    )
    result = subject_of("train.py", EPOCHS).check(
        ("nn.utils.clip_grad_norm_(model.parameters(), 50)", clipping),
        (
            "began = time.time()",
            "began, compiled = time.time(), torch.compile(model, backend='eager')",
        ),
        ("mse_loss(model(x)", "mse_loss(compiled(x)"),
    )
    assert result.status == "same", result.reasons


def test_of_several_edits_the_wrong_one_is_blamed(subject_of):
    harmless = [("self.first(x)", "self.first(x + 0)"), ("zero_grad()", "zero_grad(True)")]
    subject = subject_of("train.py", EPOCHS)
    result, line = subject.locate(*harmless, ("hidden.tanh()", "hidden.sigmoid()"))
    assert "sigmoid" in line
    doubled = "self.last.forward = lambda h: F.linear(h, self.last.weight, 2 * self.last.bias)"
    result, line = subject.locate(*harmless, ("self.scale = 1.0", doubled))
    assert (result.module, "F.linear" in line) == ("last", True)


RUNNING_AVERAGE = """
    import torch
    class Scaled(torch.nn.Linear):
        def __init__(self):
            super().__init__(4, 1)
            self.register_buffer("mean", torch.zeros(4))
        def forward(self, x):
            self.mean.lerp_(x.mean(0), 0.1)
            return super().forward(x)
    model = Scaled()
    for step in range(10_000):
        model.zero_grad()
        model(torch.randn(8, 4)).square().mean().backward()
        model.weight.data -= 0.01 * model.weight.grad
"""


def test_a_running_average_that_compiled_code_freezes_is_found(subject_of):
    result = subject_of("average.py", RUNNING_AVERAGE).check(
        ("self.mean.lerp_", "torch.compiler.is_compiling() or self.mean.lerp_"),
        ("for step", "model.compile(backend='eager')\nfor step"),
    )
    assert result.status == "different"
    assert "mean" in result.reasons[0]


@pytest.mark.slow
def test_float64_is_given_up_when_it_outgrows_its_memory(tmp_path_factory):
    grows = (
        "if model.weight.element_size() == 8:\n    held = [torch.ones(10**7) for _ in range(60)]"
    )
    with opened(tmp_path_factory, "train.py", quick_script(setup=grows)) as subject:
        result = subject.check(("loss = ", "with torch.autocast('cpu'): loss = "))
    assert result.status == "same", result.reasons
    assert "float64 could not be used" in result.reasons[0]
    assert "GB" in result.reasons[0]


LIGHTNING = """
    import lightning, torch
    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Linear(4, 1)
        def training_step(self, x):
            return self.net(x).square().mean()
        def validation_step(self, x):
            self.log("error", self.net(x * 1).abs().mean())
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)
    loaders = [torch.utils.data.DataLoader(torch.randn(80_000, 4), 8) for _ in range(2)]
    lightning.Trainer(accelerator="cpu", max_epochs=9, logger=False).fit(Task(), *loaders)
"""


def test_lightning_validates_after_its_short_epochs(subject_of):
    result = subject_of("task.py", LIGHTNING).check(("x * 1", "x * (1 + bool(self.global_step))"))
    assert result.status == "different", result.reasons

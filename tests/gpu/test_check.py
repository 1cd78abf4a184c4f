"""The check on a GPU, where memory is short and kernels are chosen by luck."""

import pytest

from checked_scripts import opened
from profine_ls.comparison import deviations
from profine_ls.comparison.tolerances import FLOAT32

pytestmark = pytest.mark.gpu


@pytest.fixture
def small_card(monkeypatch):
    """The scripts size themselves by the card, so a small one keeps them quick."""
    monkeypatch.setenv("SIMULATED_GPU_MB", "300")
    monkeypatch.delenv("SIMULATED_GPU_SHARED")


# `Hoard` keeps memory for its backward pass in proportion to its input, as activations do.
FULL = """
    import torch
    import torch.nn.functional as F
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    class Hoard(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x.new_empty(len(x), row))
            return x.clone()
        @staticmethod
        def backward(context, gradient):
            return gradient

    class Net(nn.Sequential):
        def forward(self, x):
            return self[1](Hoard.apply(self[0](x.bfloat16())).tanh() * 0.5)

    row = int(0.6 * torch.cuda.mem_get_info()[1] / 32 / 2)
    model = Net(nn.Linear(16, 32), nn.Linear(32, 4)).to("cuda", torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters())
    inputs, labels = torch.randn(3200, 16), torch.randint(4, (3200,))
    for x, y in BATCHES:
        loss = F.cross_entropy(model(x.cuda()).float(), y.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""
BATCHES = {
    "loader": "DataLoader(TensorDataset(inputs, labels), 32)",
    "by_hand": "zip(inputs.split(32), labels.split(32))",
}


@pytest.mark.parametrize("source", BATCHES)
def test_a_script_that_fills_its_card_is_compared_in_float64(tmp_path_factory, small_card, source):
    with opened(tmp_path_factory, "train.py", FULL.replace("BATCHES", BATCHES[source])) as subject:
        wrong = subject.check(("* 0.5", "* 0.501"))
        right = subject.check((".tanh() * 0.5", ".mul(2).sigmoid() - 0.5"))
    assert (wrong.status, right.status) == ("different", "same"), wrong.reasons + right.reasons
    assert "in float64" in wrong.reasons[0]
    assert [cause.code for cause in right.causes][:2] == ["on_few_samples", "sound_rounding"]


HEAVY = """
    import torch
    import torch.nn.functional as F
    from torch import nn

    model = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 4)).to("cuda", torch.bfloat16)
    frozen = model[0].weight.new_empty(int(SHARE * torch.cuda.mem_get_info()[1] / 2), 1, 1)[:1]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(100):
        x, y = torch.randn(32, 16).to("cuda", torch.bfloat16), torch.randint(4, (32,)).cuda()
        loss = F.cross_entropy(model(x * 0.3).float(), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("share", "precision"), [(0.35, "float32"), (0.7, "bfloat16")])
def test_weights_too_large_for_float64_are_judged_by_the_dtype_that_ran(
    tmp_path_factory, small_card, share, precision
):
    with opened(tmp_path_factory, "train.py", HEAVY.replace("SHARE", str(share))) as subject:
        result = subject.check(("x * 0.3", "x * 3 / 10"))
    assert result.status == "same", result.reasons
    assert result.causes[0].data["precision"] == precision


def test_a_control_moves_bfloat16_weights(tmp_path_factory, small_card):
    with opened(tmp_path_factory, "train.py", HEAVY.replace("SHARE", "0.01")) as subject:
        (runs,) = subject.comparer._runs.of(subject.original, subject.original)
        found = deviations.between(runs.baseline, runs.control(2**-21), FLOAT32.tolerance)
    assert 0 < deviations.largest(found, "initial", 0) < 0.02


CONVOLVING = """
    import torch
    torch.backends.cudnn.benchmark = True
    model = torch.nn.Conv2d(3, 8, 3).cuda()
    for step in range(100):
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            assert not torch.backends.cudnn.benchmark
        assert torch.backends.cudnn.deterministic and not torch.backends.cudnn.benchmark
        model(torch.randn(4, 3, 8, 8, device="cuda")).square().mean().backward()
"""


def test_cudnn_does_not_search_for_algorithms_in_the_check(tmp_path_factory):
    with opened(tmp_path_factory, "train.py", CONVOLVING) as subject:
        assert len(subject.comparer.evidence_of(subject.original).result.losses) == 8


# What the eager pass keeps stands for activations that the compiler would fuse away.
FITS_ONLY_COMPILED = """
    import torch
    from torch import nn

    class Net(nn.Linear):
        def forward(self, x):
            x = super().forward(x)
            if not torch.compiler.is_compiling():
                self.kept = x.new_empty(len(x), torch.cuda.mem_get_info()[1] // 4 // 20)
            return x.sin().mean(1)

    model = torch.compile(Net(4, 4).cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(100):
        loss = (model(torch.randn(32, 4, device="cuda")) - 1).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


@pytest.mark.slow
def test_a_script_that_fits_only_when_compiled_is_checked(tmp_path_factory, small_card):
    with opened(tmp_path_factory, "train.py", FITS_ONLY_COMPILED) as subject:
        right, wrong = (subject.check((".square()", new)) for new in (".pow(2)", ".abs()"))
    assert (right.status, wrong.status) == ("same", "different"), right.reasons + wrong.reasons


PRINTING = """
    import torch
    model = torch.nn.Linear(256, 256).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    x = torch.randn(8, 256, device="cuda")
    for step in range(100):
        spare = torch.empty(1, device="cuda")
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
        if step % 2:
            with torch.no_grad():
                score = model.eval()(x).mean().item()
            model.train()
            # What a step allocates may depend on the weights, as the length of a sample does.
            sample = torch.empty(int(1e6 * model.weight.norm().item()), device="cuda")
            print(f"score {score:.6f}, memory {torch.cuda.max_memory_allocated() / 1e6:.4f} MB")
"""


@pytest.mark.slow
def test_a_printed_memory_figure_is_no_result_and_a_score_is(tmp_path_factory):
    with opened(tmp_path_factory, "train.py", PRINTING) as subject:
        more_memory = subject.check(("torch.empty(1, ", "torch.empty(100_000, "))
        other_score = subject.check((".mean().item()", ".sum().item()"))
    assert more_memory.status == "same", more_memory.reasons
    assert (other_score.status, other_score.causes[0].code) == ("different", "prints")

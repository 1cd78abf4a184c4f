"""One module, function or steppable object, without its training script."""

import pytest

from profine_ls.editor.entry_scripts import entry_script
from profine_ls.errors import ProfineError
from profine_ls.records.profile import ProfileRecord
from profine_ls.stages.module_profile import profile_module
from profine_ls.store import reporting
from profine_ls.store.measurements import latest_measurements
from support import FEW_STEPS, top_line

QUICK = (*FEW_STEPS, "--detail", "lines")


@pytest.mark.slow
def test_a_module_that_the_last_profile_saw_needs_nothing_typed(project):
    project.copy_example("char_lm")
    training = project.record("profile", "train.py", *FEW_STEPS)
    context = project.context
    record = profile_module(context, "model.py", "Attention")
    assert record.target.construction == "Attention(width=64, heads=4, context=128, dropout=0.1)"
    assert (record.target.inputs, record.target.backward) == ("float32[4, 128, 64]", True)
    assert (record.target.seen_in, record.warnings) == (training["run_id"], [])
    assert {(line.file, line.line) for line in record.lines} <= {
        ("model.py", n) for n in range(19, 28)
    }
    assert next(line for line in record.lines if line.line == 21).backward_ms > 0

    assert reporting.latest_report(context.store).script == "model.py:Attention"
    assert reporting.report_of(context.store, training["run_id"]).script == "train.py"
    assert context.store.load(ProfileRecord).run_id == training["run_id"]
    assert project.record("interpret")["run_id"] == training["run_id"]
    assert latest_measurements(context.store, "model.py") is None
    assert entry_script(context, "model.py") == "train.py"
    assert [run.kind for run in context.store.runs(None)] == ["module", "profile"]

    flags = ("--dim", "batch=3", "--init", "depth=1", "--forward-only")
    target = project.record("profile", "model.py:CharModel", *flags, *QUICK)["target"]
    assert "depth=1" in target["construction"]
    assert (target["inputs"], target["backward"]) == ("int64[3, 128]", False)


ONE_FILE = """
import argparse, copy, dataclasses, time
import torch

@dataclasses.dataclass
class Config:
    width: int
    act: type = torch.nn.GELU

class Block(torch.nn.Module):
    def __init__(self, config, inner, *scales, device=None):
        super().__init__()
        self.inner, self.act = inner, config.act()
        self.out = torch.nn.Linear(config.width, config.width)
        self.scale = scales[0]
        self.register_buffer("turn", torch.ones(1, dtype=torch.complex64))

    def forward(self, batch, shift, mask=None):
        time.sleep(args.pause)  # slow
        assert batch["ids"].max() < 5 and mask.dtype == torch.bool
        assert torch.is_autocast_enabled("cpu") and self.turn.is_complex()
        return self.out(self.act(self.inner(batch["ids"]))) * self.scale + shift.relu_()

class Odd(torch.nn.Module):
    def __init__(self, act):
        super().__init__()
        self.act = act

    def forward(self, x):
        return self.act(x)

parser = argparse.ArgumentParser()
parser.add_argument("pause", type=float)
args = parser.parse_args()
block = Block(Config(6), torch.nn.Embedding(5, 6), 0.5, device=torch.device("cpu"))
block = copy.deepcopy(block)
odd = Odd(lambda x: x)
block.inner.requires_grad_(False)
while True:
    print("<training>")
    with torch.autocast("cpu"):
        ids = torch.randint(5, (2, 3))
        shift = torch.ones(6, requires_grad=True) * 2
        odd(block({"ids": ids}, shift, mask=ids > 1)).sum().backward()
"""


def test_a_class_in_a_script_is_rebuilt_without_starting_the_training(project):
    project.write("train.py", ONE_FILE)
    project.record("profile", "train.py", *FEW_STEPS, "--", 0.01)
    result = project.profine("profile", "train.py:Block", "-v", *QUICK)
    assert result.code == 0, result.err
    assert "<training>" not in result.err
    assert "{ids=int64[2, 3]}, float32[6], mask=bool[2, 3]" in result.out
    assert "72 of them trained, but had 72 and 42" in result.out
    record = reporting.latest_report(project.context.store).profile.model_dump()
    assert top_line(record) == project.place_of("train.py", "# slow")
    assert "type function. Give --init act" in project.error("profile", "train.py:Odd")


PARTS = """
import time
import torch

class Head(torch.nn.Module):
    def __init__(self, width, classes, eps, kind):
        super().__init__()
        assert (eps, kind) == (1e-5, "plain")
        self.layer = torch.nn.Linear(width, classes)

    def forward(self, x, scale):
        assert not scale or (x.min() >= 2 and x.max() <= 3)
        return self.layer(x)  # product

class Stepper:
    def step(self):
        time.sleep(0.02 * torch.distributed.get_rank())  # waits
        torch.distributed.all_reduce(torch.ones(4))

def lengths(texts):
    print("<got>", texts)
    return [len(text) for text in texts]

BATCHES = [["a"], ["b", "c"]]
"""

HEAD = """
target: parts.py:Head
init: {width: 16, classes: 4, eps: 1e-5, kind: plain}
dims: {batch: 8, width: 16}
inputs:
  x: {shape: [batch, width], range: [2, 3]}
  scale: true
loss: cross_entropy
optimizer: sgd
"""


def test_a_yaml_file_describes_a_module_also_for_the_editor(project):
    project.write("parts.py", PARTS)
    project.write("profine_config/targets/Head.yaml", HEAD)
    project.write("pyproject.toml", "[tool.profine]\nstep_line = '3'")
    record = project.record("profile", "parts.py:Head", *FEW_STEPS, "--dim", "batch=5")
    assert record["target"]["inputs"] == "x=float32[5, 16], scale=True"
    assert record["samples_per_second"] == pytest.approx(5000 / record["step_ms"]["mean"])
    assert min(record["phases_ms"][phase] for phase in ("forward", "backward", "optimizer")) > 0
    assert project.record("report", "--view=operators", "--match=nll_loss_backward")["tables"][0][
        "rows"
    ]


def test_a_function_takes_a_list_of_inputs_in_turn(project):
    project.write("parts.py", PARTS)
    result = project.profine("profile", "parts.py:lengths", "--samples", "BATCHES", "-v", *QUICK)
    assert result.code == 0, result.err
    assert "<got> ['a']\n<got> ['b', 'c']\n<got> ['a']" in result.err


def test_a_steppable_object_runs_under_torchrun_with_chosen_ranks(project):
    project.write("parts.py", PARTS)
    launcher = ("--launcher", "torchrun --standalone --nproc-per-node 2", "--trace-ranks", 1)
    record = project.record("profile", "parts.py:Stepper", *launcher, *FEW_STEPS)
    assert (record["rank"], len(record["ranks"])) == (1, 2)
    assert top_line(record) == project.place_of("parts.py", "# waits")
    files = project.record("report", "--export", "trace", "--export", "pstats")["files"]
    assert sorted(path.split("/", 3)[3] for path in files) == [
        "rank-0/functions.pstats",
        "rank-1/functions.pstats",
        "rank-1/trace.json",
    ]
    assert "rank 0 was not traced" in project.error("report", "--view=operators", "--rank=0")


INIT = ("--init=width=16", "--init=classes=4", "--init=eps=1e-5", "--init=kind=plain")


def test_what_is_missing_or_wrong_is_named(project):
    project.write("parts.py", PARTS)
    with pytest.raises(ProfineError, match=r"arguments width, classes, .* --init width=\.\.\."):
        profile_module(project.context, "parts.py", "Head")
    message = project.error(
        "profile", "parts.py:Head", *INIT, "--input=2,9", "--input=scale=:bool:0..0"
    )
    assert message.startswith(
        "{}:{}: Head failed".format(*project.place_of("parts.py", "# product"))
    )
    assert all(text in message for text in ("float32[2, 9]", "cannot be multiplied", "--input"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "Head needs the inputs x, scale"),
        (["--input=2,16:float64", "--input=:bool:0..0"], "same dtype"),
        (["--input=rows,16"], "--dim rows=N"),
        (["--input=2,16", "--input=:bool:0..0", "--loss=output"], "Reduce it to a number"),
        (["--input=2,16", "--init=colour=1"], "unexpected keyword argument 'colour'"),
        (["--input=2,16", "--device=cuda:99"], "no cuda:99"),
    ],
)
def test_more_that_only_a_run_can_find(project, flags, cause):
    project.write("parts.py", PARTS)
    assert cause in project.error("profile", "parts.py:Head", *INIT, *flags)


def test_a_module_made_inside_compiled_code_breaks_no_graph(project):
    project.write(
        "train.py",
        """
        import torch
        layer = torch.nn.Linear(4, 4)

        class Twice(torch.nn.Module):
            def forward(self, x):
                return 2 * x

        @torch.compile(fullgraph=True, backend="eager")
        def loss_of(x):
            return torch.nn.MSELoss()(layer(x), Twice()(x))

        while True:
            loss_of(torch.randn(2, 4)).backward()
        """,
    )
    assert project.record("profile", "train.py", *FEW_STEPS)["compilation"]["events"] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["parts.py:Haed"], "There is no Haed in this file. Did you mean Head?"),
        (["parts.py:Transformer"], "It defines Head, Stepper, lengths"),
        (["parts.py:forward"], "forward is nested"),
        (["parts.py:"], "Expected the name"),
        (["nothing.py:Head"], "No such file"),
        (["parts.py", "--init", "width=1"], "Name one, as in parts.py:Model"),
        (["parts.py:Head", "--init", "width"], "--init takes NAME=VALUE"),
        (["parts.py:Head", "--input", "8,-1"], "positive whole numbers and names, not '-1'"),
        (["parts.py:Head", "--input", "8:float23"], "float23 is not one of float32"),
        (["parts.py:Head", "--input", "8:int64"], "needs a range"),
        (["parts.py:Head", "--input", "8:int64:9..1"], "is empty"),
        (["parts.py:Head", "--dim", "batch=0"], "dims.batch"),
        (["parts.py:Head", "--whole-run"], "are for scripts"),
        (["nothing.yaml"], "No such file"),
    ],
)
def test_bad_flags(project, arguments, cause):
    project.write("parts.py", PARTS)
    assert cause in project.error("profile", *arguments)


BOMB = "init:\n  a0: &a0 [1]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Expected keys"),
        ("init: {a: 1}", "target: model.py:Attention"),
        ("target: [", "head.yaml:1: Invalid YAML"),
        (HEAD + "imputs: 1", "imputs: unknown key"),
        (HEAD + "loss: mse", "loss is given twice"),
        (HEAD.replace("range", "limits"), "limits: unknown key"),
        ("target: parts.py:Head\ninputs: [8, 16]", "write one as {shape: [8, 64]}"),
        ("target: parts.py:Head\ninit: {a: {python: '1 +'}}", "not a Python expression"),
        (BOMB, "more than 10,000 values"),
        ("#" * 200_000, "may have 100 kB"),
    ],
    ids=lambda text: text[:12],
)
def test_bad_files(project, text, cause):
    project.write("parts.py", PARTS)
    project.write("head.yaml", text)
    assert cause in project.error("profile", "head.yaml")

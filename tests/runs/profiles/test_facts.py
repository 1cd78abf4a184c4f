"""What only a run can show decides whether a fix is offered, and what is said when it is not."""

import time

import pytest

from profine_ls.measure.launching.opening import open_launcher
from profine_ls.report.reasons import sentence
from profine_ls.search.journal import Journal
from profine_ls.search.options import SearchOptions
from profine_ls.search.trials import Trials
from profine_ls.settings.project import RunSettings
from support import profiled_stack, quick_script, training_script

ON_A_GPU = 'device = "cuda" if torch.cuda.is_available() else "cpu"'
MAIN_SWITCHES = {
    "torch_compile",
    "cuda_graph_step",
    "bf16_mixed_precision",
    "channels_last",
    "fused_adamw",
    "dataloader_workers",
}
SHORT = ("--steps", 6, "--warmup", 2)

NET = f"""
    import random
    {ON_A_GPU}
    class Net(torch.nn.Linear):
        def forward(self, x):
            return helpers[0](super().forward(x))
    def helper(x):
        return {{}}
    helpers, model = [helper], Net(4, 1)
"""


def edited(project, rule):
    return project.record("edit", "train.py", "--optimization", rule)


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("x * (1 + step)", "a Python number that changes"),
        ("x * draw()", "a Python number that changes"),
        ("x if x.sum() > 0 else -x", "reads a value"),
        ("x[x > -99]", "a shape that depends on the data"),
    ],
)
def test_what_a_replay_would_freeze_is_seen_behind_any_call(project, result, cause):
    setup = NET.format(result) + "    draw = random.random\n"
    project.write("train.py", quick_script(setup=setup))
    project.record("profile", "train.py", *SHORT)
    (skipped,) = edited(project, "cuda_graph_step")["skipped"]
    assert cause in skipped["reason"]
    assert "{}:{}".format(*project.place_of("train.py", result)) in skipped["reason"]


def test_a_graph_is_not_offered_under_fsdp2(project):
    setup = f"""
        {ON_A_GPU}
        from torch.distributed import fsdp, init_process_group, init_device_mesh, HashStore
        init_process_group("gloo", rank=0, world_size=1, store=HashStore())
        getattr(fsdp, "fully" + "_shard")(model, mesh=init_device_mesh("cpu", (1,)))
    """
    project.write("train.py", quick_script(setup=setup))
    project.record("profile", "train.py", *SHORT)
    assert "several GPUs" in edited(project, "cuda_graph_step")["skipped"][0]["reason"]


REGISTRY = """
    import torch
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parts = {"net": torch.nn.Linear, "optimizer": torch.optim.AdamW}
    net = parts["net"](4, 1).to(device)
    optimizer = parts["optimizer"](net.parameters())
    for step in range(1000):
        loss = net(torch.randn(8, 4, device=device)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


def test_a_run_finds_an_optimizer_that_a_registry_built(project):
    project.write("train.py", REGISTRY)
    assert "needs a profile" in edited(project, "fused_adamw")["skipped"][0]["reason"]
    project.record("profile", "train.py", *SHORT)
    assert '"fused": True' in edited(project, "fused_adamw")["diff"]

    # Facts belong to the code that ran, and follow it when it moves.
    project.write("train.py", "# A new comment.\n\n" + project.read("train.py"))
    assert '"fused": True' in edited(project, "fused_adamw")["diff"]


def test_suggest_and_optimize_account_for_every_main_switch(project):
    project.write("train.py", quick_script())
    project.record("profile", "train.py", *SHORT)
    report = project.record("suggest")
    named = {found["rule"] for found in (*report["suggestions"], *report["not_suggested"])}
    assert named >= MAIN_SWITCHES
    printed = project.profine("suggest").out
    assert all(rule in printed for rule in MAIN_SWITCHES)

    record = project.record("optimize", "train.py", "--budget", 0, *SHORT)
    reasons = {edit["rule"]: edit["reason"] for edit in record["rejected"]}
    assert all(reasons[rule] for rule in MAIN_SWITCHES)
    assert "by hand" in reasons["fused_adamw"]


UNTRACEABLE = """
    import gc, time
    gc.callbacks.append(lambda phase, info: info["generation"] == 2 and time.sleep(0.02))
    class Picky(torch.nn.Linear):
        def forward(self, x):
            with torch._dynamo.error_on_graph_break(True):
                print(end="")  # cannot be traced
            return super().forward(x)
    import torch._dynamo
    model = Picky(4, 1)
"""


def test_a_fix_that_crashes_is_rejected_with_its_line_and_the_search_goes_on(project):
    rules = ["torch_compile", "gc_in_step"]
    project.write("pyproject.toml", f"[tool.profine]\nselect = {rules}")
    project.write("profine_config/catalog.yaml", "torch_compile: {startup_s: 0, relieves: []}")
    project.write("train.py", quick_script(setup=UNTRACEABLE, step="gc.collect()"))
    record = project.record("optimize", "train.py", "--steps", 8)
    (rejected,) = (edit for edit in record["rejected"] if edit["rule"] == "torch_compile")
    assert "the edited script failed" in rejected["reason"]
    assert "{}:{}".format(*project.place_of("train.py", "cannot be traced")) in rejected["reason"]
    assert [edit["rule"] for edit in record["accepted"]] == ["gc_in_step"]


CUSTOM_FUNCTION = """
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, x, weight):
            context.save_for_backward(x)
            return x @ weight.T
        @staticmethod
        def backward(context, gradient):
            return None, gradient.T @ context.saved_tensors[0]
    class Net(torch.nn.Linear):
        def forward(self, x):
            return Product.apply(x.to(device), self.weight)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Net(4, 1, bias=False).to(device)
"""


@pytest.mark.gpu
def test_autocast_around_a_custom_function_is_rejected_with_its_line(project):
    project.write("train.py", training_script(setup=CUSTOM_FUNCTION))
    context = project.context
    with open_launcher(context, "train.py", RunSettings()) as launcher:
        original = profiled_stack(launcher)
        stack = original.extended(context, "bf16_mixed_precision")
        trials = Trials(
            launcher, Journal(context.store), original, SearchOptions(), time.monotonic()
        )
        failure = sentence(trials.check(stack).failure)
    assert "{}:{}".format(*project.place_of("train.py", "gradient.T @")) in failure

"""Each rewrite that claims to train the same passes the proof, at its own tolerance."""

import shutil
from contextlib import ExitStack
from functools import cache

import pytest

from profine_ls.measure.claims import claim_for
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.records.base import EditClass
from profine_ls.settings.project import RunSettings
from rule_cases import CATALOG, PROFILED_RULES
from support import REPOSITORY, Sandbox, assert_took_effect, profiled_stack

STACKS = {
    "everything.py": [
        """tensor_from_arrays anomaly_detection cuda_launch_blocking empty_cache_in_step gc_in_step
        synchronize_in_step loss_keeps_graph item_in_step eval_without_no_grad create_on_device
        zero_grad_to_none non_blocking activation_offloading""",
        """sdpa native_gelu native_silu native_layer_norm native_rms_norm unused_attention_weights
        foreach_parameter_loop fused_adamw dataloader_workers cudnn_benchmark channels_last
        gradient_checkpointing""",
        "foreach_adamw",
        "tf32_matmul bf16_mixed_precision",
        "fp16_mixed_precision",
        "anomaly_detection cuda_launch_blocking cuda_graph_step",
        "anomaly_detection torch_compile",
        "anomaly_detection torch_compile_max_autotune_no_cudagraphs",
    ],
    "adversarial.py": ["distribution_validation index_whole_batches forward_without_no_grad"],
    "tabular.py": [
        "pandas_row_access index_whole_batches native_label_smoothing parameter_sum",
        "linear_cross_entropy native_clipping dataset_on_device",
        "torch_compile_reduce_overhead",
        "torch_compile_max_autotune",
    ],
    "accumulating.py": ["find_unused_parameters", "ddp_no_sync"],
    "pretrained.py": ["hf_sdpa", "flash_attention_2"],
}
# Checked in test_profiled_rules.py.
WITH_A_PROFILE = {*PROFILED_RULES, "constant_in_forward", "no_checkpointing", "pad_to_longest"}
CASES = [(script, stack.split()) for script, stacks in STACKS.items() for stack in stacks]


@pytest.fixture(scope="module")
def comparers(tmp_path_factory):
    """One for each script, so that its profile and its baseline run once."""
    sandbox = Sandbox(tmp_path_factory.mktemp("slow").resolve())
    shutil.copytree(REPOSITORY / "tests" / "data" / "slow", sandbox.root, dirs_exist_ok=True)
    context = sandbox.context

    @cache
    def comparer_of(script):
        launcher = launchers.enter_context(open_launcher(context, script, RunSettings()))
        return Comparer(launcher), profiled_stack(launcher)

    with ExitStack() as launchers:
        yield context, comparer_of


def test_no_rewrite_is_left_out():
    claiming = {
        name
        for name, entry in CATALOG.items()
        if entry.edit_class is not EditClass.CHANGES_TRAINING and entry.kind != "transformation"
    }
    assert {rule for _, rules in CASES for rule in rules} == claiming - WITH_A_PROFILE


def on_its_device(script, rules):
    needs_gpu = any(CATALOG[rule].needs_gpu for rule in rules)
    mark = pytest.mark.gpu if needs_gpu else pytest.mark.any_device
    return pytest.param(script, rules, marks=mark, id=rules[-1])


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("script", "rules"), [on_its_device(*case) for case in CASES])
def test_the_rewrites_train_the_same(comparers, script, rules):
    if rules[-1] == "flash_attention_2":
        pytest.importorskip("flash_attn")
    context, comparer_of = comparers
    comparer, stack = comparer_of(script)
    for rule in rules:
        stack = stack.extended(context, rule)
    edited = stack.version
    claim = claim_for(script, stack.original, edited, stack.edit_class, stack.edits)
    result = comparer.check_first_steps(stack.original, edited, claim)
    assert result.status == "same", result.reasons
    assert_took_effect(rules, comparer.evidence_of(edited).result)

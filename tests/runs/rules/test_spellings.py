"""Fixes that are built from a profile reach the ways in which real scripts are written."""

import shutil
from contextlib import ExitStack

import pytest

from profine_ls.edits.stack import Stack
from profine_ls.measure.claims import claim_for
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.profiles.profiling import profile_version
from profine_ls.measure.versions import current_version
from profine_ls.settings.project import RunSettings
from profine_ls.store.measurements import latest_measurements
from support import REPOSITORY, Sandbox, assert_took_effect

FOLDER = REPOSITORY / "tests" / "data" / "spellings"
OFFERS = {
    path.name: path.read_text().partition("\n")[0].removeprefix("# Offer: ").split(", ")
    for path in sorted(FOLDER.glob("*.py"))
}


@pytest.fixture(scope="module", params=OFFERS)
def profiled(request, tmp_path_factory):
    script = request.param
    sandbox = Sandbox(tmp_path_factory.mktemp("spellings").resolve())
    shutil.copy(FOLDER / script, sandbox.root)
    context = sandbox.context
    with ExitStack() as stack:
        settings = RunSettings(steps=8, warmup=2)
        launcher = stack.enter_context(open_launcher(context, script, settings))
        _, version = profile_version(launcher, current_version(context, script))
        measured = latest_measurements(context.store, script)
        yield launcher, Comparer(launcher), Stack(version, measured=measured)


def stacked(profiled, rules):
    """In the catalog's order, as a search does it."""
    launcher, _, stack = profiled
    for rule in filter(rules.__contains__, launcher.context.catalog):
        stack = stack.extended(launcher.context, rule)
    return stack


def assert_same(profiled, rules):
    launcher, comparer, _ = profiled
    stack = stacked(profiled, rules)
    original, edited = stack.original, stack.version
    claim = claim_for(launcher.script, original, edited, stack.edit_class, stack.edits)
    result = comparer.check_first_steps(original, edited, claim)
    assert result.status == "same", result.reasons
    assert_took_effect(rules, comparer.evidence_of(edited).result)


@pytest.mark.gpu
def test_each_edit_is_offered_alone_and_on_top_of_the_others(profiled):
    offers = OFFERS[profiled[0].script]
    for rule in offers:
        assert stacked(profiled, [rule]).rules[-1] == rule
    assert set(stacked(profiled, offers).rules) >= set(offers)


@pytest.mark.gpu
def test_the_edits_that_keep_the_precision_train_the_same(profiled):
    apart = ("torch_compile", "bf16_mixed_precision")
    assert_same(profiled, [rule for rule in OFFERS[profiled[0].script] if rule not in apart])


@pytest.mark.gpu
@pytest.mark.timeout(900)
def test_the_compiled_model_trains_the_same_in_bfloat16(profiled):
    assert_same(profiled, ["bf16_mixed_precision", "torch_compile"])

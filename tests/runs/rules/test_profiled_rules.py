"""Edits that rest on what a profile observed: of datasets, configuration files and trainers."""

import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest

from profine_ls.analysis.configuration import keys_in
from profine_ls.analysis.python.program import Program, RecordedRun
from profine_ls.edits.stack import Stack
from profine_ls.measure.claims import claim_for
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.profiles.profiling import profile_version
from profine_ls.measure.versions import current_version
from profine_ls.probe.wire.facts import Built
from profine_ls.rules.engine import find_issues
from profine_ls.rules.fixing import apply_fixes
from profine_ls.settings.project import RunSettings
from profine_ls.source.text import SourceFile
from profine_ls.store.measurements import latest_measurements
from rule_cases import issues_of, program_of
from support import FEW_STEPS, REPOSITORY, Sandbox, quick_script

CONFIGURATION = {
    "data.yaml": b"# Loading\r\ntrain: {workers: 0}  # none yet\r\ntest:\r\n  workers: 0\r\n",
    "debug.toml": b"[autograd]\nanomalies = true  # slow\n",
    "model.json": b'{\n\t"recompute": true\n}\n',
}


class Profiled:
    def __init__(self, sandbox, launcher):
        self.sandbox, self.launcher, self.script = sandbox, launcher, launcher.script
        self.context = launcher.context
        _, self.version = profile_version(launcher, current_version(self.context, self.script))
        self.measured = latest_measurements(self.context.store, self.script)

    def issues(self, rule, changes=None, facts=None, **profile):
        """With the files edited since the run, or with other facts."""
        files = self._changed(changes).all_files
        run = RecordedRun(replace(self.measured.run.facts, **facts or {}), self.measured.snapshot)
        record = self.measured.profile.model_copy(update=profile)
        program = Program(self.context.project.overlaid(files), [self.script], record, run)
        issues = find_issues(program, {rule: self.context.catalog[rule]}, requested=[rule])
        assert not [i.obstacle for i in issues if i.obstacle and i.obstacle.code == "rule_crashed"]
        return issues

    def _changed(self, changes):
        files = dict(self.version.all_files)
        for path, (old, new) in (changes or {}).items():
            assert old in files[path].text
            files[path] = SourceFile(path, files[path].text.replace(old, new))
        return self.version.edited(self.version.name, files)

    def outcomes(self, rule):
        """By the line's text, the reason against a fix, or None."""
        return {
            issue.finding.module.source.line(issue.span.start.line).strip(): (
                issue.obstacle and issue.obstacle.code
            )
            for issue in self.issues(rule)
        }

    def checked(self, *rules, changes=None):
        stack = Stack(self._changed(changes), measured=self.measured)
        for rule in rules:
            stack = stack.extended(self.context, rule)
        sides = stack.original, stack.version
        claim = claim_for(self.script, *sides, stack.edit_class, stack.edits)
        result = Comparer(self.launcher).check_first_steps(*sides, claim)
        assert result.status == "same", result.reasons
        return stack.version


@contextmanager
def profiled(folders, script):
    sandbox = Sandbox(folders.mktemp("profiled").resolve())
    shutil.copy(REPOSITORY / "tests" / "data" / "profiled" / script, sandbox.root)
    for path, contents in CONFIGURATION.items():
        sandbox.write(path, contents)
    with open_launcher(sandbox.context, script, RunSettings(steps=8, warmup=2)) as launcher:
        yield Profiled(sandbox, launcher)


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    with profiled(tmp_path_factory, "datasets.py") as found:
        yield found


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    with profiled(tmp_path_factory, "configured.py") as found:
        yield found


@pytest.fixture(scope="module")
def fine_tuning(tmp_path_factory):
    with profiled(tmp_path_factory, "fine_tuning.py") as found:
        yield found


def text_after(issues):
    (file,) = apply_fixes(issues).values()
    return file.text


def test_a_script_that_an_idle_import_leads_to_is_not_edited(project):
    collecting = {"imports": "import gc", "step": "gc.collect()"}
    project.write("other.py", quick_script(**collecting))
    project.write("train.py", quick_script(setup="if rate > 1: import other", **collecting))
    project.record("profile", "train.py", *FEW_STEPS)
    measured = latest_measurements(project.context.store, "train.py")
    stack = Stack(current_version(project.context, "train.py"), measured=measured)
    assert "other.py" in stack.original.files
    assert stack.extended(project.context, "gc_in_step").edits[0].files == ["train.py"]


def test_a_finding_that_the_check_never_ran_is_left_out_of_the_edit(project):
    step = "gc.collect()\nif step > 5000:\n    model(torch.ones(4)).backward()\n    gc.collect()"
    project.write("train.py", quick_script(imports="import gc", step=step))
    whole = Stack(current_version(project.context, "train.py"))
    _, rare = project.place_of("train.py", "if step")
    early = replace(whole, lines_run={("train.py", line) for line in range(rare + 1)})
    edited = (stack.extended(project.context, "gc_in_step").version for stack in (whole, early))
    assert [version.files["train.py"].text.count("collect") for version in edited] == [0, 1]


def test_only_samples_without_chance_are_computed_once(datasets):
    outcomes = datasets.outcomes("preprocess_once")
    assert {line.split()[0]: reason for line, reason in outcomes.items()} == dict.fromkeys(
        ["first", "part", "arrays"]
    )


def test_what_precedes_the_first_draw_is_decoded_once(datasets):
    outcomes = datasets.outcomes("decode_once")
    assert {line.partition("# ")[2]: reason for line, reason in outcomes.items()} == {
        **dict.fromkeys(["flipped", "noisy", "rolled"]),
        "in place": "sample_changes_in_place",
    }


def test_a_dataset_that_takes_a_list_is_given_one(datasets):
    assert list(datasets.outcomes("index_whole_batches")) == [
        "lookup = DataLoader(Lookup(), batch_size=8)"
    ]


def test_only_a_function_that_repeats_its_result_is_cached(datasets):
    assert datasets.outcomes("constant_in_forward") == {"def positions(width):": None}


def test_a_large_dataset_is_not_prepared_at_every_start(datasets):
    loaders = datasets.measured.run.facts.loaders
    large = [replace(x, samples=replace(x.samples, count=10**8)) for x in loaders]
    for rule in ("preprocess_once", "decode_once"):
        issues = datasets.issues(rule, facts={"loaders": large})
        assert {issue.obstacle.code for issue in issues} == {"too_much_to_prepare"}


def test_prepared_samples_train_the_same(datasets):
    edited = datasets.checked("preprocess_once", "decode_once", "constant_in_forward")
    assert "# The slow part." in edited.files["datasets.py"].text


def test_configuration_files_keep_their_layout_and_train_the_same(configured):
    edited = configured.checked("anomaly_detection", "dataloader_workers", "no_checkpointing")
    changed = {p: f.encode() for p, f in edited.changes_from(configured.version).items()}
    workers = changed["data.yaml"].partition(b"workers: ")[2][:1]
    assert int(workers) > 0
    assert changed == {
        "data.yaml": CONFIGURATION["data.yaml"].replace(b"0}", workers + b"}"),
        "debug.toml": CONFIGURATION["debug.toml"].replace(b"true", b"false"),
        "model.json": CONFIGURATION["model.json"].replace(b"true", b"false"),
    }


def test_the_edit_command_writes_a_patch_for_the_configuration(configured, capsys, monkeypatch):
    sandbox = Sandbox(configured.sandbox.root, capsys)
    monkeypatch.chdir(sandbox.root)
    edit = sandbox.record("edit", configured.script, "--optimization", "anomaly_detection")
    assert "-anomalies = true  # slow\n+anomalies = false  # slow" in edit["diff"]
    assert list(edit["original_digests"]) == [configured.script, "debug.toml"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("--recompute --lr 1", "--lr 1"),
        ("--recompute True --lr 1", "--recompute False --lr 1"),
        ("--recompute=true", "--recompute=false"),
        ("seed=1 ++model.recompute=true", "seed=1 ++model.recompute=false"),
        ("--recompute auto", None),
    ],
)
def test_an_argument_that_overrides_a_key_is_changed_instead(configured, before, after):
    (issue,) = configured.issues("no_checkpointing", arguments=before.split())
    assert issue.obstacle.code == "set_by_argument"
    assert issue.arguments == (after and after.split())


@pytest.mark.parametrize(("cores", "workers"), [(64, 5), (3, 3), (2, None)])
def test_workers_are_as_many_as_keep_up_with_the_step(configured, cores, workers):
    """A batch takes 36 ms to load, and the rest of the step 10 ms."""
    profile, (loader,) = configured.measured.profile, configured.measured.run.facts.loaders
    slow = replace(loader, workers=2, samples=replace(loader.samples, ms=9.0))
    line = profile.lines[0].model_copy(update={"cost_ms": 20.0, "bounds_ms": {"input": 10.0}})
    issues = configured.issues(
        "dataloader_workers",
        {"data.yaml": ("{workers: 0}", "{workers: 2}")},
        {"loaders": [slow], "cores": cores},
        lines=[line],
        step_ms=profile.step_ms.model_copy(update={"mean": 20.0}),
    )
    assert f"{{workers: {workers}}}" in text_after(issues) if workers else not issues


def test_an_ambiguous_key_is_not_guessed(configured):
    changes = {"data.yaml": ("train:", "other:")}
    (issue,) = configured.issues("dataloader_workers", changes)
    assert issue.obstacle.code == "set_twice"


def test_the_scripts_own_flag_compiles(configured):
    flag = "action=argparse.BooleanOptionalAction, default=True"
    assert flag in text_after(configured.issues("torch_compile"))
    assert not configured.issues("compile_blocks")
    turned_on = {configured.script: ('action="store_true"', flag)}
    assert not configured.issues("torch_compile", turned_on)


def test_a_flag_that_would_rename_the_checkpoints_keys_is_left_off(configured):
    changes = {configured.script: ("original = model", "original = None")}
    assert "compiled_model = torch.compile(model)" in text_after(
        configured.issues("torch_compile", changes)
    )


def test_many_like_blocks_are_compiled_alone(configured):
    without_flag = {configured.script: ("model = torch.compile(model)", "pass")}
    (model,) = configured.measured.run.facts.models
    issues = configured.issues("compile_blocks", without_flag)
    assert "for block in model.blocks:\n        block.compile()\n    for x in" in text_after(issues)
    for other in ({"block_count": 4}, {"blocks": "a.0.b"}, {"wrappers": ["DataParallel"]}):
        facts = {"models": [replace(model, **other)]}
        assert not configured.issues("compile_blocks", without_flag, facts)


@pytest.mark.slow
def test_compiled_blocks_and_the_scripts_own_flag_train_the_same(configured):
    without_flag = {configured.script: ("model = torch.compile(model)", "pass")}
    configured.checked("compile_blocks", changes=without_flag)
    configured.checked("torch_compile")


@pytest.mark.slow
def test_a_fine_tune_trains_the_same_without_padding_and_checkpointing(fine_tuning):
    (issue,) = fine_tuning.issues("pad_to_longest")
    assert issue.finding.message.startswith(("About 6", "About 7", "About 5"))
    fine_tuning.checked("pad_to_longest", "no_checkpointing")


def test_a_trainers_default_is_read_from_the_run(fine_tuning):
    left_out = {fine_tuning.script: ("gradient_checkpointing=True, ", "")}
    issues = fine_tuning.issues("no_checkpointing", left_out)
    assert "activation_checkpointing=False" in text_after(issues)


def test_grouping_uses_the_name_that_the_release_has(fine_tuning):
    issues = fine_tuning.issues("group_by_length")
    assert 'train_sampling_strategy="group_by_length"' in text_after(issues)

    def with_settings(**settings):
        return fine_tuning.issues("group_by_length", None, {"settings": settings})

    assert "group_by_length=True" in text_after(with_settings(group_by_length="False"))
    assert not with_settings(group_by_length="True")
    assert not with_settings(group_by_length="False", packing="True")


def test_packing_is_offered_where_the_trainer_has_it(fine_tuning):
    trl = {fine_tuning.script: ("args = TrainingArguments", "import trl\nargs = trl.SFTConfig")}
    issues = fine_tuning.issues("sequence_packing", trl, {"settings": {"packing": "False"}})
    assert "packing=True" in text_after(issues)
    assert not fine_tuning.issues("sequence_packing", trl, {"settings": {"packing": "True"}})
    assert not fine_tuning.issues("sequence_packing", trl)
    assert not fine_tuning.issues("sequence_packing")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("  precision: 32  # or 16\n", "  precision: bf16-mixed  # or 16\n"),
        ("", "  precision: bf16-mixed\n"),
    ],
)
def test_a_trainer_that_hydra_builds_gets_its_precision_in_the_file(configured, before, after):
    trainer = "trainer:\n  _target_: lightning.Trainer  # built by Hydra\n"
    changes = {"data.yaml": (CONFIGURATION["data.yaml"].decode(), trainer + before)}
    (model,) = configured.measured.run.facts.models
    built = Built("lightning", model.built_at, direct=False)
    facts = {"framework": built, "settings": {"precision": "32-true"}}
    issues = configured.issues("bf16_mixed_precision", changes, facts)
    assert text_after(issues) == trainer + after


def test_an_option_that_a_parser_fills_in_is_added_to_the_arguments():
    script = (REPOSITORY / "tests/data/profiled/fine_tuning.py").read_text()
    own = 'args = TrainingArguments("out", gradient_checkpointing=True, report_to=[])'
    parsed = "(args,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()"
    script = script.replace(own, parsed).replace("import GPT2", "import HfArgumentParser, GPT2")
    given = ["--output_dir", "out", "--report_to", "none"]
    program = program_of(script, ran={"main.py": script}, arguments=given)
    (issue,) = issues_of(program, "bf16_mixed_precision")
    assert issue.arguments == [*given, "--bf16", "True"]


def test_a_key_after_an_array_of_tables_is_not_given_to_the_table_before(project):
    project.write("a.toml", "[train]\nlr = 1\n[[stage]]\nworkers = 0\n[test]\nworkers = 2\n")
    keys = {(key.names, key.line) for key in keys_in(project.context.project, ["a.toml"])}
    assert keys == {(("train", "lr"), 2), (("test", "workers"), 6)}

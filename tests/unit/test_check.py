import subprocess

import pytest

from profine_ls.analysis.python.batches import batches_of
from profine_ls.rules.engine import find_issues
from profine_ls.rules.fixing import fix_all
from support import EXAMPLES, contents_of

SLOW = "import numpy as np\nimport torch\né = 'é'; x = torch.tensor([np.ones(2)])  # é\n"


def rules_of(record):
    return [finding["rule"] for finding in record["findings"]]


def test_findings_and_exit_codes(project):
    project.copy_example("char_lm")
    assert project.profine("check", ".").code == 1
    first = project.record("check", "model.py")["findings"][0]
    assert {
        "rule": "sdpa",
        "file": "model.py",
        "line": 23,
        "fixable": True,
    }.items() <= first.items()
    assert project.profine("check", ".", "--select", "tensor_from_arrays").code == 0
    ignored = project.record("check", "model.py", "--ignore", "sdpa,fused_adamw")
    assert rules_of(ignored) == ["create_on_device"]
    assert not (project.root / "profine_output").exists()


def test_fix_applies_safe_edits_until_asked_for_more(project):
    project.copy_example("char_lm")
    project.write("data.py", SLOW)
    record = project.record("check", ".", "--fix")
    assert [(found["file"], found["fix_level"]) for found in record["fixed"]] == [
        ("data.py", "safe")
    ]
    assert {found["fix_level"] for found in record["findings"]} == {"unsafe", "needs_proof"}
    record = project.record("check", ".", "--fix", "--unsafe-fixes")
    assert {found["fix_level"] for found in record["fixed"]} == {"unsafe"}
    assert {found["fix_level"] for found in record["findings"]} == {"needs_proof"}


def test_the_diff_is_a_patch_for_the_same_edits(project):
    project.copy_example("char_lm")
    before = contents_of(project.root)
    patch = project.profine("check", ".", "--diff", "--unsafe-fixes").out
    assert contents_of(project.root) == before
    project.profine("check", ".", "--fix", "--unsafe-fixes")
    subprocess.run(["git", "apply", "--reverse"], input=patch, text=True, check=True)
    assert contents_of(project.root) == before


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
        lambda text: f"\x0c\n'\u2028'\n{text}\x0c\n".encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("\n", "\r\n", 1).encode(),
    ],
    ids=["crlf", "cr", "bom", "latin-1", "form feed", "no final newline", "mixed endings"],
)
def test_a_fix_changes_no_other_byte(project, save):
    path = project.write("data.py", save(SLOW))
    path.chmod(0o755)
    assert project.profine("check", "--fix").code == 0
    assert path.read_bytes() == save(SLOW.replace("[np.ones(2)]", "np.array([np.ones(2)])"))
    assert path.stat().st_mode & 0o777 == 0o755


def test_a_broken_file_does_not_hide_the_others(project):
    project.write("a.py", "def (")
    project.write("b.py", SLOW)
    project.write("env/pyvenv.cfg", "")
    project.write("env/library.py", SLOW)
    result = project.profine("check")
    assert result.code == 2
    assert "a.py:1: Syntax error" in result.err
    assert "b.py:3:14: tensor_from_arrays" in result.out
    assert "library.py" not in result.out


def test_the_step_is_followed_through_packages_and_methods(project):
    project.write("kit/__init__.py", "from .engine import Engine")
    project.write("kit/memory.py", "import torch\ndef tidy():\n    torch.cuda.empty_cache()")
    engine = """
        from . import memory
        class Engine:
            def step(self, loss):
                loss.backward()
                memory.tidy()
    """
    project.write("kit/engine.py", engine)
    assert rules_of(project.record("check")) == []
    project.write(
        "jobs/train.py", "import kit\nengine = kit.Engine()\nwhile 1:\n    engine.step(0)"
    )
    (finding,) = project.record("check")["findings"]
    assert (finding["file"], finding["line"]) == ("kit/memory.py", 3)


def test_a_project_overrides_a_class_but_cannot_make_a_fix_safe(project):
    project.copy_example("char_lm")
    project.write("profine_config/catalog.yaml", "fused_adamw: {edit_class: exact}")
    (found,) = project.record("check", "--fix", "--select=fused_adamw")["findings"]
    assert (found["edit_class"], found["fix_level"]) == ("exact", "needs_proof")


def test_a_projects_own_entries_show_as_advice(project):
    project.copy_example("char_lm")
    own = """
        fast_save: {title: Use our saver, explanation: It is quicker., calls: [torch.save]}
        cluster: {title: Ask for the fast queue, explanation: See the wiki.}
    """
    project.write("profine_config/catalog.yaml", own)
    before = contents_of(project.root)
    record = project.record("check", "--fix", "--unsafe-fixes", "--select", "fast_save,cluster")
    assert [
        (found["line"], found["message"], found["fixable"]) for found in record["findings"]
    ] == [
        (48, "Ask for the fast queue: See the wiki.", False),
        (59, "Use our saver: It is quicker.", False),
    ]
    assert contents_of(project.root) == before
    (skipped,) = project.record("edit", "train.py", "--optimization", "cluster")["skipped"]
    assert "advice" in skipped["reason"]


@pytest.mark.parametrize(
    ("path", "text", "named"),
    [
        ("profine_config/catalog.yaml", "sdpa: {level: loud}", "sdpa.level"),
        ("profine_config/catalog.yaml", "sdpa: {prerequisites: [nope]}", "no rule 'nope'"),
        ("profine_config/catalog.yaml", "sdap: {level: warning}", "sdap.title"),
        ("pyproject.toml", "[tool.profine]\nignore = ['sdap']", "Did you mean sdpa?"),
    ],
)
def test_a_wrong_setting_is_named_with_its_file(project, path, text, named):
    project.write(path, text)
    message = project.error("check")
    assert path in message
    assert named in message


def test_alternatives_are_shown_on_request_and_exclude_each_other(project):
    project.copy_example("char_lm")
    assert "fp16_mixed_precision" not in rules_of(project.record("check"))
    both = ("--select", "bf16_mixed_precision,fp16_mixed_precision")
    assert len(rules_of(project.record("check", *both))) == 2
    project.profine("check", "--fix", "--unsafe-fixes", *both)
    assert project.read("train.py").count("autocast") == 1


def test_what_changes_the_training_is_never_fixed(project):
    project.copy_example("char_lm")
    before = contents_of(project.root)
    assert project.profine("check", "--fix", "--unsafe-fixes", "--select", "adamw_8bit").code == 1
    assert contents_of(project.root) == before


def test_a_fix_across_files_is_made_whole_or_not_at_all(project):
    project.write(
        "data.py",
        "import torch\ndef load(x):\n    return torch.utils.data.DataLoader(x, num_workers=2)\n",
    )
    project.write(
        "train.py",
        "import torch, data\nf = torch.nn.Conv2d(3, 3, 3)\n"
        "for x in data.load([1]):\n    f(x.cuda()).backward()\n",
    )
    program, catalog = project.context.program("train.py"), project.context.catalog
    issues = find_issues(program, {"non_blocking": catalog["non_blocking"]})
    assert fix_all(program, issues, catalog, paths=["train.py"]).files == {}
    files = fix_all(program, issues, catalog, paths=["train.py", "data.py"]).files
    assert "pin_memory" in files["data.py"].text
    assert "non_blocking" in files["train.py"].text


def test_deep_nesting_is_refused(project):
    project.write("deep.py", "import torch\nx = " + " + ".join(["torch.sigmoid(x)"] * 400))
    assert "the limit is 250 levels" in project.error("check")


def test_an_obstacle_counts_only_for_the_scripts_that_load_it(project):
    project.write("table.py", "import torch\nwords = torch.nn.Embedding(9, 3, sparse=True)")
    project.write("build.py", "import torch\ndef adam(p):\n    return torch.optim.Adam(p)")
    assert rules_of(project.record("check")) == ["fused_adamw"]
    project.write("train.py", "import build, table")
    assert rules_of(project.record("check")) == []


def test_a_rule_that_crashes_fails_the_check_and_leaves_the_others_working(project, monkeypatch):
    project.copy_example("char_lm")
    monkeypatch.setattr("profine_ls.rules.loop.gc_in_step.on_every_step", None)
    result = project.profine("check", "model.py")
    assert result.code == 2
    assert "the rule gc_in_step crashed with TypeError" in result.err
    assert "sdpa" in result.out
    assert "gc_in_step.py" in project.profine("check", "model.py", "--debug").err


@pytest.fixture
def small_batches(monkeypatch):
    for name, size in (("MAX_BYTES", 6_000), ("_MAX_OWN_BYTES", 2_000), ("_MIN_OWN_BYTES", 1)):
        monkeypatch.setattr(f"profine_ls.analysis.python.batches.{name}", size)


def test_several_processes_find_and_fix_what_one_does(project, request):
    for folder in ("a", "b", "c"):
        for name in ("train.py", "model.py"):
            project.write(f"{folder}/{name}", (EXAMPLES / "char_lm" / name).read_bytes())
    project.write("b/broken.py", "def (")
    alone = project.profine("--json", "check", "--diff", "--unsafe-fixes")
    request.getfixturevalue("small_batches")
    paths = sorted(path for path in contents_of(project.root) if path.endswith(".py"))
    owns = [batch.own for batch in batches_of(project.context.project, paths, workers=2)]
    assert ["a/model.py", "a/train.py"] in owns
    assert project.profine("--json", "check", "--diff", "--unsafe-fixes") == alone
    project.profine("check", "--fix", "--unsafe-fixes")
    assert all("scaled_dot_product" in project.read(f"{folder}/model.py") for folder in "abc")


def test_a_package_that_is_too_large_is_divided_and_keeps_its_importers(project, small_batches):
    paths = [f"package/m{number}.py" for number in range(6)]
    for path in paths:
        project.write(path, "from . import (\n    m0,\n)\n" + "#" * 1_500)
    project.write("train.py", "import os, package.m5 as last")
    batches = batches_of(project.context.project, [*paths, "train.py"], workers=2)
    assert sorted(path for batch in batches for path in batch.own) == [*paths, "train.py"]
    assert batches[0].neighbours == [*paths[1:], "train.py"]


LOOP = """
import torch
model = torch.nn.{layer}.cuda()
optimizer = torch.optim.Adam(model.parameters())
for x in batches:
    model(x).sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("layer", "requirements", "shown"),
    [
        ("Linear(2, 2)", "", {"fused_adamw"}),
        ("TransformerEncoderLayer(8, 2)", "torch>=1.7", {"fused_adamw", "bf16", "torch_compile"}),
        ("TransformerEncoderLayer(8, 2)", "numpy\r\ntorch==1.13.1+cu117\r\n", set()),
        ("TransformerEncoderLayer(8, 2)", "torch==2.1.2", {"bf16", "torch_compile"}),
    ],
)
def test_switches_show_only_where_they_could_pay(project, layer, requirements, shown):
    project.write("train.py", LOOP.format(layer=layer))
    project.write("requirements.txt", requirements)
    output = project.profine("check").out
    assert {name for name in ("fused_adamw", "bf16", "torch_compile") if name in output} == shown


@pytest.mark.parametrize(
    ("readme", "is_shown"),
    [
        ("Tested with PyTorch 1.6.0.", False),
        ("PyTorch < 1.5", False),
        ("PyTorch 1.10+", True),
        ("torch 1.6 or later", True),
    ],
)
def test_a_readmes_torch_hides_a_fix_but_does_not_forbid_it(project, readme, is_shown):
    project.write("train.py", LOOP.format(layer="Linear(2, 2)"))
    project.write("README.md", readme)
    assert ("fused_adamw" in project.profine("check").out) == is_shown
    assert (
        "fused=" in project.profine("check", "--select=fused_adamw", "--diff", "--unsafe-fixes").out
    )


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("conda_env.yml", "dependencies:\n- pytorch=1.2"),
        ("environment/train.yaml", "dependencies:\n  - pip:\n    - torch==1.6.0"),
        ("helpers.py", "from torch._six import inf"),
    ],
)
def test_an_old_torch_is_seen_wherever_it_is_required(project, path, text):
    project.write("train.py", "import helpers" + LOOP.format(layer="Linear(2, 2)"))
    project.write(path, text)
    assert f"{path} " in project.profine("check", "--select=fused_adamw").out


def test_a_pinned_torch_that_cannot_fuse_on_a_cpu_gets_no_fix(project):
    project.write("train.py", LOOP.format(layer="Linear(2, 2)"))
    project.write("requirements.txt", "torch==2.0.1")
    assert "fused_adamw" not in project.profine("check").out
    result = project.profine("check", "--fix", "--unsafe-fixes", "--select=fused_adamw")
    assert "it needs torch 2.4" in result.out
    assert "fused" not in project.read("train.py")


def test_a_copy_in_a_runs_folder_is_neither_shown_nor_fixed(project):
    layers = "import torch\ndef swish(x):\n    return x * torch.sigmoid(x)\n"
    project.write("train.py", LOOP.format(layer="Linear(2, 2)"))
    project.write("layers.py", layers)
    project.write("log/first/layers.py", layers)
    project.profine("check", "--fix", "--unsafe-fixes")
    assert "silu" in project.read("layers.py")
    assert project.read("log/first/layers.py") == layers

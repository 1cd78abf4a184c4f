import subprocess

import pytest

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
    ignored = project.record("check", ".", "--ignore", "sdpa,native_gelu")
    assert rules_of(ignored) == ["empty_cache_in_step"]
    selected = project.record("check", ".", "--select", "create_on_device")
    assert rules_of(selected) == ["create_on_device"]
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


def test_a_project_overrides_a_class_but_cannot_make_a_fix_safe(project):
    project.copy_example("char_lm")
    project.write("profine_config/catalog.yaml", "sdpa: {edit_class: exact}")
    (found,) = project.record("check", "--fix", "--select=sdpa")["findings"]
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


def test_deep_nesting_is_refused(project):
    project.write("deep.py", "import torch\nx = " + " + ".join(["torch.sigmoid(x)"] * 400))
    assert "the limit is 250 levels" in project.error("check")


def test_a_rule_that_crashes_fails_the_check_and_leaves_the_others_working(project, monkeypatch):
    project.copy_example("char_lm")
    monkeypatch.setattr("profine_ls.rules.lints.tensor_from_arrays.Finding", None)
    project.write("model.py", project.read("model.py") + SLOW)
    result = project.profine("check", "model.py")
    assert result.code == 2
    assert "the rule tensor_from_arrays crashed with TypeError" in result.err
    assert "sdpa" in result.out
    assert "tensor_from_arrays.py" in project.profine("check", "model.py", "--debug").err


def test_several_processes_find_and_fix_what_one_does(project, monkeypatch):
    for folder in ("a", "b", "c"):
        for name in ("train.py", "model.py"):
            project.write(f"{folder}/{name}", (EXAMPLES / "char_lm" / name).read_bytes())
    project.write("b/broken.py", "def (")
    alone = project.profine("--json", "check", "--diff", "--unsafe-fixes")
    monkeypatch.setattr("profine_ls.stages.check._BATCH_BYTES", 3_000)
    assert project.profine("--json", "check", "--diff", "--unsafe-fixes") == alone
    project.profine("check", "--fix", "--unsafe-fixes")
    assert all("scaled_dot_product" in project.read(f"{folder}/model.py") for folder in "abc")


LOOP = """
import torch
model = torch.nn.Linear(2, 2).cuda()
optimizer = torch.optim.Adam(model.parameters())
for x in batches:
    model(x).sum().backward()
    optimizer.step()
"""


def test_before_a_profile_one_hint_names_the_switches_that_are_off(project):
    project.write("train.py", LOOP)
    result = project.profine("check")
    assert result.code == 0
    assert "train.py:5: No code here turns on mixed precision or torch.compile." in result.out
    project.write("speed.py", "import torch\ndef fast(f):\n    return torch.compile(f)")
    project.write("train.py", "import speed" + LOOP)
    (hint,) = project.record("check")["hints"]
    assert "turns on mixed precision. " in hint["message"]
    project.write("train.py", LOOP.replace("batches:", "batches:  # profine: ignore[profile]"))
    assert project.record("check")["hints"] == []


def test_the_hint_stands_on_a_training_and_never_on_a_demo(project):
    project.write("engine.py", "import torch\ndef step(loss):\n    loss.backward()")
    start = "import torch, engine\nif __name__ == '__main__':\n"
    project.write("demo.py", f"{start}    print(torch.ones(2))")
    project.write("train.py", f"{start}    while True:\n        engine.step(0)")
    project.write("unseen.py", "import lightning\nlightning.Trainer(**options).fit()")
    hints = project.record("check")["hints"]
    assert [(hint["file"], hint["line"]) for hint in hints] == [("train.py", 3)]


def test_a_switch_that_is_named_says_that_it_needs_a_profile(project):
    project.write("train.py", LOOP)
    result = project.profine("check", "--fix", "--unsafe-fixes", "--select=fused_adamw")
    assert (result.code, project.read("train.py")) == (2, LOOP)
    assert "profile" in result.err
    (skipped,) = project.record("edit", "train.py", "--optimization", "fused_adamw")["skipped"]
    assert skipped["cause"]["code"] == "needs_profile"


def test_a_file_gets_the_same_findings_alone_as_in_its_folder(project):
    project.copy_example("char_lm")
    project.write("data.py", SLOW)
    project.write("README.md", "Tested with PyTorch 1.6.0 on gym.")
    project.write("requirements.txt", "torch==1.6.0")
    together = project.record("check")["findings"]
    paths = ("data.py", "model.py", "train.py")
    assert {found["file"] for found in together} == set(paths)
    assert [f for path in paths for f in project.record("check", path)["findings"]] == together

import subprocess

import pytest

from support import contents_of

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
    ignored = project.record("check", "--ignore", "sdpa,fused_adamw")
    assert rules_of(ignored) == ["create_on_device", "empty_cache_in_step"]
    assert not (project.root / "profine_output").exists()


def test_fix_applies_exact_edits_until_asked_for_more(project):
    project.copy_example("char_lm")
    assert rules_of(project.record("check", ".", "--fix")) == ["sdpa", "fused_adamw"]
    assert project.profine("check", ".", "--fix", "--unsafe-fixes").code == 0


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


def test_a_project_overrides_a_catalog_entry(project):
    project.copy_example("char_lm")
    project.write("profine_config/catalog.yaml", "fused_adamw: {edit_class: exact}")
    assert rules_of(project.record("check", "--fix")) == ["sdpa"]


def test_an_obstacle_counts_only_for_the_scripts_that_load_it(project):
    project.write("table.py", "import torch\nwords = torch.nn.Embedding(9, 3, sparse=True)")
    project.write("build.py", "import torch\ndef adam(p):\n    return torch.optim.Adam(p)")
    assert rules_of(project.record("check")) == ["fused_adamw"]
    project.write("train.py", "import build, table")
    assert rules_of(project.record("check")) == []

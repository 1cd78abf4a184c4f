"""Reading, checking and fixing notebooks."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from notebooks import code_of, notebook
from profine_ls.errors import ProfineError
from profine_ls.measure.launching.notebooks import as_in_jupyter
from profine_ls.records.cells import reason_with_cell
from profine_ls.records.reasons import because
from profine_ls.report.reasons import sentence
from profine_ls.settings.project import RunSettings
from profine_ls.source.notebooks.notebook import Notebook
from profine_ls.source.parsing import parse
from profine_ls.source.places import line_named
from profine_ls.source.writing import apply_to_disk
from support import contents_of

IMPORTS = "import numpy as np\nimport torch"
SLOW = "x = torch.tensor([np.ones(2), np.ones(2)])"
FAST = "x = torch.tensor(np.array([np.ones(2), np.ones(2)]))"


def read(*cells):
    return Notebook.decode("a.ipynb", notebook(*cells))


@pytest.mark.parametrize(
    ("cell", "skipped"),
    [
        ("!pip install 'a(b'\n%matplotlib inline", ["!pip install 'a(b'", "%matplotlib inline"]),
        ("if True:\n    !echo it's\n    %pip list", ["!echo it's", "%pip list"]),
        ("!wget \\\n  http://a/b\ny = 1", ["!wget \\\n  http://a/b"]),
        ("files = !ls\nt = %timeit -o f()", ["!ls", "%timeit -o f()"]),
        ("torch.ones?\n??torch", ["torch.ones?", "??torch"]),
        ("\n%%bash\nfor f in *; do '''\ndone", ["%%bash"]),
        ("pip install torch", ["%pip install torch"]),
        ("%%capture out\n!pip list\ny = 1", ["!pip list"]),
        ("%%time\n%time y = f(\n    1\n    % len(z))", []),
        ("%cd data\n%env A=1\n%run tools.py", []),
        ("y = (7\n     %len(z)\n     != 1)", []),
        ("y = 7 \\\n    %len(z)", []),
        ("text = '''\n!not a command\n%d\n'''  # it's (", []),
        ("  y = 1\n  if y:\n      z = 2", []),
        ("%%time\n    y = 1\n    if y:\n        z = 2", []),
        ("%%capture\n%%bash\nls 'a", ["%%bash"]),
        ("%time !ls -l\n%time y = !ls", ["!ls -l", "!ls"]),
        ("d['a=b'] = !ls\n(y, z) = %pwd", ["!ls", "%pwd"]),
        ("x[0]?\nf('?').g??", ["x[0]?", "f('?').g??"]),
        ("#@title Set-up\n\n%%bash\nls 'a", ["%%bash"]),
        ('y = \'a = %d\' % 1  # why?\nr"""a "b c?\n"""\ny %= 2', []),
        ("env = 1", []),
        ("", []),
    ],
)
def test_ipython_syntax_does_not_break_the_analysis(cell, skipped):
    source = read(IMPORTS, cell, "last = 1")
    assert source.place(parse(source).body[-1].lineno) == "a.ipynb, cell 4, line 1"
    assert [command for _, command in source.skipped_magics()] == skipped
    compile(source.program(), "a.ipynb", "exec")
    assert source.program().count(b"\n") == len(source.lines)


@pytest.mark.parametrize(
    ("cell", "place"),
    [(f"# first\n{SLOW}", "line 2, column 5"), (f"%time {SLOW}", "line 1, column 11")],
)
def test_a_finding_names_its_cell(project, cell, place):
    project.write("deep/a.ipynb", notebook(IMPORTS, "%%bash\nls", cell))
    project.write("deep/.ipynb_checkpoints/a-checkpoint.ipynb", notebook(IMPORTS, SLOW))
    project.write("in_r.ipynb", notebook("x <- c(1, 2)$y", language="R"))
    result = project.profine("check")
    assert result.code == 1
    assert result.out.startswith(f"deep/a.ipynb, cell 4, {place}: tensor_from_arrays ")
    (finding,) = project.record("check")["findings"]
    assert (finding["cell"], finding["cell_line"]) == (4, int(place[5]))


def _with_strings(data):
    loaded = json.loads(data)
    for cell in loaded["cells"]:
        cell["source"] = "".join(cell["source"])
    return json.dumps(loaded, separators=(",", ":")).encode()


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: json.dumps(json.loads(data), indent="\t").replace("<", "\\u003c").encode(),
        lambda data: data.replace(b'\\n"', b'\\r\\n"'),
        _with_strings,
    ],
    ids=["Jupyter", "Windows", "escaped", "CRLF in cells", "one line"],
)
def test_a_fix_changes_only_its_own_bytes(project, saved):
    cells = ["!pip install é", IMPORTS, "%%time\n# 1 < 2, é\n{}\n!ls\n", "x"]
    before, after = (saved(notebook(*(c.format(line) for c in cells))) for line in (SLOW, FAST))
    file = project.write("a.ipynb", before)
    script = project.write("b c.py", f"{IMPORTS}\n{SLOW}\n")
    assert "--- a/a.ipynb:cell 4\n" in project.record("check", "--diff")["diff"]
    patch = project.profine("check", "--diff").out.encode()
    assert file.read_bytes() == before
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, check=True)
    assert (file.read_bytes(), FAST in script.read_text()) == (after, True)
    file.write_bytes(before)
    assert project.profine("check", "--fix").code == 0
    assert file.read_bytes() == after
    assert FAST in code_of(project.read("a.ipynb"))[2]


def test_new_code_goes_into_the_cell_that_it_belongs_to(project):
    imports, swish = "%pip install torch\nfrom torch import sigmoid", "y = x * sigmoid(x)"
    project.write("a.ipynb", notebook("%%bash\nls", imports, swish))
    project.profine("check", "--fix", "--unsafe-fixes")
    assert code_of(project.read("a.ipynb")) == [
        "%%bash\nls",
        f"{imports}\nimport torch.nn.functional as F",
        "y = F.silu(x)",
    ]


@given(
    st.lists(st.text("a=1 \n\r\f\u2028é😀#\\\"'(%!?"), min_size=1, max_size=3), st.text('bé😀\\"')
)
def test_an_edit_of_one_cell_leaves_the_others(cells, comment):
    source = read(*cells, "last = 1")
    assert source.with_text(source.text).encode() == source.encode()
    edited = source.with_text(f"{source.text}# {comment}\n")
    assert edited.encode() == notebook(*cells, f"last = 1\n# {comment}")
    assert Notebook.decode("a.ipynb", edited.only_code().encode()) == edited


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"cell 3"\n', "", "from one cell into another"),
        ("'!ls'", "'!rm'", "cell 3, line 1: .* not plain Python"),
        ("y = 1", "y = 2", "not plain Python"),
    ],
)
def test_an_edit_that_a_notebook_cannot_hold_is_refused(old, new, cause):
    source = read("x = 1", "!ls\n%time y = 1")
    with pytest.raises(ProfineError, match=cause):
        source.with_text(source.text.replace(old, new))


def test_an_edit_keeps_outputs_that_were_saved_while_it_was_being_proven(project):
    file = project.write("a.ipynb", notebook("x = 1"))
    original = project.context.project.read("a.ipynb")
    file.write_bytes(notebook("x = 1").replace("größer".encode(), b"newer"))
    edited = original.with_text(original.text.replace("x = 1", "x = 2"))
    apply_to_disk(project.root, {"a.ipynb": original}, {"a.ipynb": edited})
    assert file.read_bytes() == notebook("x = 2").replace("größer".encode(), b"newer")


def test_edit_writes_a_whole_notebook_beside_the_users(project):
    project.write("a.ipynb", notebook(IMPORTS, SLOW))
    project.record("edit", "a.ipynb", "--optimization", "tensor_from_arrays")
    assert project.read("profine_output/edit/edited_train.ipynb").encode() == notebook(
        IMPORTS, FAST
    )
    assert code_of(project.read("a.ipynb")) == [IMPORTS, SLOW]


WHOLE = notebook(IMPORTS, SLOW)


@pytest.mark.parametrize("command", [("check", "--fix"), ("profile",), ("optimize", "--apply")])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", ": The notebook is broken: the file is empty."),
        (WHOLE[:-40], ": The notebook is broken: it is not valid JSON (Expecting"),
        (WHOLE.replace(b"{\n", b"{\n<<<<<<< HEAD\n", 1), "an unresolved merge conflict"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (WHOLE.decode().encode("utf-16"), "it is not UTF-8"),
        (b"[" * 100_000, "it is not valid JSON"),
        (WHOLE.replace(b'"code"', b'"Code"'), "cell 2 lacks a known type"),
        (b"[]", "it has no list of cells"),
        (b'{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 lacks a known type"),
        (b'{"nbformat": 3, "worksheets": []}', "has format 3, and Profine reads format 4"),
        (notebook(IMPORTS, f"{SLOW}\nif x"), ", cell 3, line 2: Syntax error: expected ':'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_notebook_is_named_and_left(project, command, data, cause):
    project.write("a.ipynb", data)
    before = contents_of(project.root)
    message = project.error(*command, "a.ipynb")
    assert message.startswith("a.ipynb") and cause in message
    assert contents_of(project.root) == before


def test_a_notebook_without_python_does_not_run(project):
    project.write("a.ipynb", notebook("x <- 1", language="R"))
    assert "no Python cells" in project.error("profile", "a.ipynb")


def test_outputs_do_not_count_towards_the_limit_on_code(project):
    project.write("a.ipynb", WHOLE.replace("größer".encode(), b"x" * 2_000_000))
    assert len(project.record("check")["findings"]) == 1


def test_a_line_is_named_by_its_cell(project):
    project.write("a.ipynb", WHOLE)
    files = project.context.project
    for name in ("a.ipynb:3:1", "3:1"):
        path, line = line_named(files, name, "a.ipynb")
        assert files.read(path).line(line) == SLOW
    for name, cause in {
        "5": "Name a cell",
        "1:1": "Cell 1 has no line 1",
        "3:2": "no line 2",
    }.items():
        with pytest.raises(ProfineError, match=cause):
            line_named(files, name, "a.ipynb")


def test_a_reason_names_its_cell():
    source = read(IMPORTS, SLOW)
    own, other = because("early_exit", line=5), because("dataset_on_device", file="a.ipynb", line=5)
    named = [sentence(reason_with_cell(r, source, {"a.ipynb": source})) for r in (own, other)]
    assert named[0].startswith("cell 3, line 1 may") and "(a.ipynb, cell 3, line 1)" in named[1]


@pytest.mark.parametrize(
    ("kernel", "editors", "expected"),
    [
        ("vision", "chosen", sys.executable),
        ("python3", None, sys.executable),
        ("python3", "chosen", "chosen"),
        ("../kernels/vision", None, None),
    ],
)
def test_the_kernel_names_the_interpreter(project, monkeypatch, kernel, editors, expected):
    for name in ("vision", "python3"):
        spec = {"argv": [sys.executable, "-m", "ipykernel_launcher"]}
        project.write(f"jupyter/kernels/{name}/kernel.json", json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(project.root / "jupyter"))
    project.write("deep/a.ipynb", notebook("x = 1", kernel=kernel))
    settings = as_in_jupyter(project.context, "deep/a.ipynb", RunSettings(preferred_python=editors))
    assert (settings.preferred_python, settings.cwd) == (expected, "deep")

"""Each transformation writes code that gives the same results, for the forms that it knows."""

import textwrap

import pytest
import torch

from profine_ls.analysis.python.module import Module
from profine_ls.probe.wire.shadows import Calls, Value
from profine_ls.rules.registry import built_in_rules
from profine_ls.rules.transformations.base import HotCode, spliced
from profine_ls.source.edits import merged
from profine_ls.source.text import SourceFile

FORMS = {
    "fill_at_once": [
        "out = torch.zeros(3, 4)\nfor i in range(3):\n    for j in range(i):\n"
        "        out[i, j] += i / 4  # kept\nreturn out",
        "out = torch.full((3, 4), -1)\nfor i in range(3):\n"
        "    out[i, :i] = torch.tensor([7] * i)\nreturn out",
    ],
    "batch_rows": [
        "return torch.stack([row.softmax(0) for row in x])",
        "return sum((a * b).sum() for a, b in zip(x, y))",
        "terms = [x[i] @ y[i] for i in range(len(x))]\nreturn torch.stack(terms).mean()",
        "total = 0\nfor c in range(2):\n    gap = x[:, c] - y[:, c]\n"
        "    total += gap.abs().mean()\nreturn total",
        "rows = []\nfor row in x:\n    rows.append(row.outer(row))\nreturn torch.stack(rows, 1)",
    ],
    "cache_results": ["return torch.arange(WIDTH) * 2"],
    "join_once": [
        "out = x[:0]\nfor row in y:\n    out = torch.cat((out, row[None]))  # kept\nreturn out",
        "a, b = x, y\nfor i in range(2):\n    for j in range(i + 1):\n"
        "        a = torch.cat([a, y * j], dim=-1)\n    b = torch.hstack([b, x + i])\n"
        "return torch.cat([a, b], 1)",
    ],
}
LEFT_ALONE = {
    "fill_at_once": ["out = torch.zeros(3)\nfor i in range(3):\n    out[i] = out.sum()"],
    "batch_rows": [
        "return torch.stack([row for row in x if row[0] > 0])",
        "return torch.stack([x[i] * i for i in range(3)])",
        "rows = [row * 2 for row in x]\nrows.pop()\nreturn torch.stack(rows)",
    ],
    "cache_results": ["return torch.arange(4) * epoch", "return helper(WIDTH)"],
    "join_once": [
        "for i in range(3):\n    x = torch.cat([x, x[-1:] * 2])\nreturn x",
        "for axis in range(2):\n    x = torch.cat([x, y], axis)\nreturn x",
        "for row in y:\n    x = torch.cat([row[None], x])\nreturn x",
    ],
}
HEAD = "import torch\nWIDTH = 4\nfor epoch in range(2):\n    pass\n\n\ndef hot(x, y):\n"


def drafts(name, body, ending="\n", calls=None):
    source = SourceFile("a.py", (HEAD + textwrap.indent(body, "    ") + "\n").replace("\n", ending))
    module = Module(source)
    written = built_in_rules("transformation")[name].write(
        HotCode(module, module.tree.body[-1], calls)
    )
    return source, [spliced(source, splices) for splices in written]


def result_of(source):
    exec(source.text, scope := {})
    return scope["hot"](torch.arange(12.0).view(3, 4), torch.arange(12.0).view(3, 4).cos())


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(("name", "body"), [(n, b) for n, each in FORMS.items() for b in each])
def test_every_draft_gives_the_same_result(name, body, ending):
    source, found = drafts(name, body, ending)
    assert found
    for draft in found:
        torch.testing.assert_close(result_of(draft), result_of(source))
        assert ("# kept" in draft.text) == ("# kept" in body)
        assert draft.text.count("\n") == draft.text.count(ending)


@pytest.mark.parametrize(("name", "body"), [(n, b) for n, each in LEFT_ALONE.items() for b in each])
def test_other_forms_are_left_alone(name, body):
    assert drafts(name, body)[1] == []


@pytest.mark.parametrize(("repeated", "is_constant"), [(0.1, True), (0.9, False), (0.9, True)])
def test_only_calls_that_repeat_are_cached(repeated, is_constant):
    calls = Calls(None, 16, repeated, [Value("x", "", "", is_constant=is_constant)])
    found = drafts("cache_results", "return x", calls=calls)[1]
    assert bool(found) == (repeated > 0.5 and is_constant)


def test_a_function_with_a_loop_is_not_compiled():
    assert "@torch.compile\ndef hot" in drafts("compile_function", "return x * y")[1][0].text
    assert drafts("compile_function", "return sum(row for row in x)")[1] == []


def test_two_rewrites_of_one_file_are_merged_unless_they_change_one_line():
    def file(*lines):
        return SourceFile("a.py", "".join(f"{line}\n" for line in lines))

    base, ours = (
        file("import a", "x = 1", "", "y = 2"),
        file("import a", "import b", "x = 3", "", "y = 2"),
    )
    theirs = file("import b", "import a", "x = 1", "", "y = 4", "z = 5")
    assert merged(base, ours, theirs) == file("import a", "import b", "x = 3", "", "y = 4", "z = 5")
    assert merged(base, ours, file("import a", "x = 5", "", "y = 2")) is None

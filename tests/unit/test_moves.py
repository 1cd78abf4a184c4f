"""A line keeps its cost wherever its function or its cell is moved."""

from itertools import permutations

import pytest

from notebooks import notebook
from profine_ls.source.moves import same_lines
from profine_ls.source.notebooks.notebook import Notebook
from profine_ls.source.text import SourceFile

FUNCTIONS = [
    "def short(x):\n    return slow(x)\n",
    "def long(x):\n    a = 1\n    b = 2\n    c = 3\n    return slow(x)\n",
    "class Net:\n    def forward(\n        self, x\n    ):\n        return slow(x)\n",
    "class Other:\n    def forward(\n        self, x\n    ):\n        return slow(x)\n",
]


def test_a_line_stays_with_its_function_although_others_have_its_twin():
    def laid_out(order):
        owners = [(n, k) for n in order for k in range(FUNCTIONS[n].count("\n") + 1)]
        return SourceFile("a.py", "\n".join(FUNCTIONS[n] for n in order)), owners

    before, old_owners = laid_out(range(4))
    for order in permutations(range(4)):
        after, owners = laid_out(order)
        moved = same_lines(before, after)
        for line in (n for n, text in enumerate(before.lines, 1) if text.strip()):
            assert owners[moved[line] - 1] == old_owners[line - 1]


def test_a_renamed_function_keeps_its_lines():
    text = "\n".join(FUNCTIONS)
    moved = same_lines(SourceFile("a.py", text), SourceFile("a.py", text.replace("short", "brief")))
    assert (1 in moved, moved[2]) == (False, 2)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_cell_of_one_line_is_followed(order):
    cells = ["hot()", "a = 1\nb = 2\nc = 3", "d = 4\ne = 5"]
    before, after = (
        Notebook.decode("a.ipynb", notebook(*(cells[n] for n in each)))
        for each in (range(3), order)
    )
    assert after.line(same_lines(before, after)[before.lines.index("hot()\n") + 1]) == "hot()"

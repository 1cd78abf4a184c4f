import pytest

from profine_ls.source.statements import differences
from profine_ls.source.text import SourceFile

BEFORE = '''\
def unused():
    return 1
def train(rate=1):
    """Trains."""
    for x in data:
        total += f(x, 2)
    print(total)
    save(total / 2)
'''


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("f(x, 2)", "f(\n            x,  # why\n            2,\n        )", []),
        ("Trains.", "Learns.", []),
        ("print(total)", "logger.info(total)", []),
        ("save(total / 2)", "save(float(total) / 2)", []),
        ("def unused():\n    return 1\n", "", []),
        ("x, 2", "x, 3", [([6], [6])]),
        ("    save(total / 2)\n", "", [([8], [])]),
        ("rate=1", "rate=2", [([4, 5, 6, 7, 8], [4, 5, 6, 7, 8])]),
        ("in data", "in other", [([5], [5])]),
        ("1\ndef train(rate=1)", "2\nx = 1\ndef train(rate=1)", [([], [3]), ([2], [2])]),
    ],
)
def test_only_changes_of_behaviour_count(old, new, expected):
    files = (SourceFile("a.py", text) for text in (BEFORE, BEFORE.replace(old, new)))
    assert list(differences(*files)) == expected

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profine_ls.errors import ProfineError
from profine_ls.source.edits import minimal_edits, unchanged_lines
from profine_ls.source.project import find_root
from profine_ls.source.text import SourceFile
from profine_ls.source.writing import apply_to_disk

TEXTS = st.lists(st.sampled_from(["a", "é🔥", "\n", "\r\n", "\x0c", "\u2028"])).map("".join)


@given(TEXTS, TEXTS)
def test_minimal_edits_turn_one_text_into_the_other(old, new):
    before = SourceFile("a.py", old)

    def offset(position):
        return len("".join(before.lines[: position.line - 1])) + position.column

    text = old
    for (start, end), replacement in reversed(minimal_edits(before, before.with_text(new))):
        text = text[: offset(start)] + replacement + text[offset(end) :]
    assert text == new


def test_lines_are_followed_through_an_edit():
    before, after = SourceFile("a.py", "a\nb\nc\n"), SourceFile("a.py", "new\r\na\r\nB\r\nc\r\n")
    assert unchanged_lines(before, after) == {1: 2, 3: 4}


def test_nothing_is_written_if_any_file_changed_meanwhile(tmp_path):
    originals = {name: SourceFile(name, "old") for name in ("a.py", "b.py")}
    (tmp_path / "a.py").write_text("old")
    (tmp_path / "b.py").write_text("the user's")
    with pytest.raises(ProfineError, match=r"b\.py: The file changed"):
        apply_to_disk(tmp_path, originals, {n: f.with_text("new") for n, f in originals.items()})
    assert (tmp_path / "a.py").read_text() == "old"


def test_the_root_is_the_nearest_marked_ancestor_or_else_the_fallback(tmp_path):
    script = tmp_path / "a" / "b" / "train.py"
    script.parent.mkdir(parents=True)
    assert find_root(script, tmp_path) == tmp_path
    assert find_root(script, tmp_path / "elsewhere") == script.parent
    (tmp_path / "a" / "setup.py").touch()
    assert find_root(script, tmp_path) == tmp_path / "a"

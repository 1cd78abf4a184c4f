import pytest
from hypothesis import given
from hypothesis import strategies as st

from profine_ls.errors import ProfineError
from profine_ls.source.edits import minimal_edits, unchanged_lines
from profine_ls.source.moves import followed_lines, matched, same_lines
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


HOT = "def hot(x):\n    y = x @ x\n    return y\n\n"
LONG = "def other(x):\n" + "".join(f"    x += {n}\n" for n in range(6)) + "    return x\n\n"


def test_a_function_that_moved_below_a_longer_one_is_followed_but_counts_as_an_edit():
    before, after = SourceFile("a.py", HOT + LONG), SourceFile("a.py", LONG + HOT)
    assert same_lines(before, after)[2] == 11
    assert 2 not in unchanged_lines(before, after)


def test_a_rewritten_line_is_followed_in_place_and_elsewhere_only_if_it_ran():
    old = {"a.py": SourceFile("a.py", HOT + LONG)}
    reworded = {"a.py": SourceFile("a.py", HOT.replace("x @ x", "x @ x.T") + LONG)}
    assert followed_lines(old, reworded, [("a.py", 2)])["a.py", 2] == ("a.py", 2)
    moved = {"a.py": SourceFile("a.py", LONG), "b.py": SourceFile("b.py", "y = x @ x\n")}
    assert ("a.py", 2) not in followed_lines(old, moved, [("a.py", 2)])
    assert followed_lines(old, moved, [("a.py", 2)], [("b.py", 1)])["a.py", 2] == ("b.py", 1)


@given(st.lists(st.sampled_from("abcd ")), st.lists(st.sampled_from("abcd ")))
def test_matched_texts_are_equal_and_each_is_used_once(old, new):
    pairs = matched(old, new)
    assert all(old[first] == new[second] for first, second in pairs.items())
    assert len(set(pairs.values())) == len(pairs)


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

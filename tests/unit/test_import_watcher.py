"""A callback gets a library only once all of it has loaded."""

import importlib
import sys

import pytest

from profine_ls.probe.imports import ImportWatcher

NAMES = ("inner_library", "outer_library")


@pytest.fixture
def seen(tmp_path, monkeypatch):
    """Ask for both libraries once the inner one has loaded, as the probe does after torch."""
    (tmp_path / "inner_library.py").write_text("READY = 'inner'")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    imports, seen = ImportWatcher(), []

    def attach(_):
        for name in NAMES:
            imports.after(name, lambda module: seen.append(module.READY))

    imports.after("inner_library", attach)
    yield seen
    for name in NAMES:
        sys.modules.pop(name, None)


def test_a_library_that_is_still_loading_is_waited_for(tmp_path, seen):
    (tmp_path / "outer_library.py").write_text("import inner_library\nREADY = 'outer'")
    outer = importlib.import_module("outer_library")
    assert seen == ["inner", "outer"]
    assert type(outer.__spec__) is importlib.machinery.ModuleSpec


def test_a_library_that_fails_to_load_raises_its_own_error(tmp_path, seen):
    (tmp_path / "outer_library.py").write_text("import inner_library\n1 / 0")
    with pytest.raises(ZeroDivisionError):
        importlib.import_module("outer_library")
    assert seen == ["inner"]

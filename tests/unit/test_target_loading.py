"""Importing a file for one of its classes. No torch is needed."""

import sys

import pytest

from profine_ls.probe.targets.loading import Loader

NET = "class Net:\n    def size(self):\n        losses = 1\n        return WIDTH * losses\n"


@pytest.fixture
def load(project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(sys.modules)
    yield lambda file, script=None: Loader(str(project.root), script).load(file, ["Net"], None)
    for name in set(sys.modules) - before:
        del sys.modules[name]


@pytest.mark.parametrize(
    "training",
    ["losses = crash()\nprint(losses)", "for step in crash(): pass", "with crash(): pass"],
)
def test_a_script_gives_its_class_and_what_that_reads(project, load, training):
    project.write("job.py", f"{NET}BASE = 2\nWIDTH = BASE * 3\n{training}")
    assert load("job.py").Net().size() == 6


def test_training_before_the_class_is_left_out(project, load):
    project.write("job.py", f"WIDTH = 2\nfor _ in [1]: crash().backward()\n{NET}")
    assert load("job.py").Net().size() == 2


def test_a_library_is_imported_whole_within_its_package(project, load):
    project.write("src/lib/__init__.py", "")
    project.write("src/lib/sizes.py", "WIDTH = 7")
    project.write("src/lib/parts/net.py", f"from ..sizes import WIDTH\n{NET}LATER = len('abc')")
    module = load("src/lib/parts/net.py")
    assert (module.__name__, module.Net().size(), module.LATER) == ("lib.parts.net", 7, 3)

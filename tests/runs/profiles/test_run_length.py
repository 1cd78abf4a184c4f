"""How many steps a script's loops promise, and what follows them. Each script really runs here."""

import runpy
import textwrap

import pytest

from profine_ls.probe.imports import ProjectFiles
from profine_ls.probe.schedule.length import LOOKS, RunLength
from profine_ls.probe.schedule.remainder import what_follows


def run(tmp_path, script):
    """The promised steps, the real ones, and the kinds of what was not seen."""
    files, taken, follows = ProjectFiles(str(tmp_path), str(tmp_path)), [], []
    length = RunLength(files)

    def step():
        taken.append(None)
        if len(taken) <= LOOKS:
            length.look(len(taken), backward_passes=1)
            follows[:] = what_follows(files)

    (path := tmp_path / "train.py").write_text(textwrap.dedent(script))
    runpy.run_path(str(path), {"step": step})
    return length.steps, len(taken), [found.kind for found in (*length.early_exits, *follows)]


@pytest.mark.parametrize(
    "script",
    [
        "for epoch in range(3, 9):\n  for start in range(0, 100, 8):\n    step()",
        "n = 0\nwhile True:\n  step()\n  n += 1\n  if n > 50:\n    break",
        "n = 0\nwhile n < 640:\n  n += 8\n  step()",
        "n, last = 0, 70\nwhile True:\n  step()\n  n += 1\n  if last >= 0 and n >= last: break",
        "for n in range(400):\n  if n > 99 and n % 4 == 0:\n    step()",
        "for e in range(5):\n  for n, x in enumerate([0] * 40):\n    if n % 4 == 3:\n      step()",
        "dry = False\nfor n in range(90):\n  step()\n  if n % 9 == 0:\n    if dry:\n      break",
        "for n in range(900):\n  step()\n  if n == 60:\n    break",
        "def epoch():\n  for n in range(20):\n    step()\nfor e in range(4):\n  epoch()",
    ],
)
def test_the_length_is_read_from_the_loops(tmp_path, script):
    promised, real, unseen = run(tmp_path, script)
    assert (promised, unseen) == (real, [])


@pytest.mark.parametrize(
    "script",
    [
        "import random\nn = 0\nwhile n < 9 or random.random() < 0.5:\n  n += 1\n  step()",
        "for e in range(3):\n  for n in range(99):\n    step()\n    if n > 20:\n      break",
        "for e in range(3):\n  for x in iter(x for x in range(9)):\n    step()",
        "for e in range(9):\n  if e % 2:\n    for n in range(9):\n      step()",
        "for e in range(3):\n  for n in range(50):\n    if n > 9:\n      continue\n    step()",
    ],
)
def test_a_length_that_the_loops_do_not_tell_is_withheld(tmp_path, script):
    assert run(tmp_path, script)[0] is None


FIT = "def fit():\n  for n in range(9):\n    step()\n"
TRAINER = "class T:\n  def fit(self):\n    for n in range(9):\n      step()\n"


@pytest.mark.parametrize(
    ("script", "unseen"),
    [
        (FIT + "fit()\nprint('done')", []),
        (FIT + "fit()\nfit()", ["another_training"]),
        (FIT + "def tune():\n  fit()\nfit()\nif True:\n  tune()", ["another_training"]),
        (FIT + "def test():\n  pass\nfit()\ntest()", ["after_training"]),
        (TRAINER + "T().fit()\nsecond = T()\nsecond.fit()", ["another_training"]),
        ("bad = 0\nfor n in range(9):\n  step()\n  bad = 0\n  if bad > 3: break", ["early_exit"]),
    ],
)
def test_what_is_not_seen_is_named(tmp_path, script, unseen):
    assert run(tmp_path, script)[2] == unseen

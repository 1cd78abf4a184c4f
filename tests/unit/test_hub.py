"""The hub alone patches torch and sets trace functions, and its subscribers come and go safely."""

import ast
import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from profine_ls.probe.hub.patching import wrap
from support import REPOSITORY, hooks_missing_in

SERVER = REPOSITORY / "server"
PROBE = SERVER / "profine_ls" / "probe"
_RESERVED = re.compile(r"set(trace|profile)|f_trace\w*|monitoring|register_\w+_hook")
# It needs only the standard library, so that each Python at hand can run it.
LISTENING = """
import sys, threading
from profine_ls.probe.hub import tracing

class Log(tracing.Listener):
    def __init__(self, interest):
        self.interest, self.heard = interest, []
    def interest_in(self, code):
        return self.interest if code.co_name in ("work", "numbers") else None
    def on_call(self, frame):
        self.heard.append("call")
    def on_line(self, frame):
        self.heard.append(frame.f_lineno - frame.f_code.co_firstlineno)
    def on_return(self, frame, result):
        self.heard.append(f"gave {result}")

def work(act=int):
    act()
    return 7

def numbers():
    yield 1
    raise KeyError

first, second, late = Log("lines"), Log("calls"), Log("lines")
first.listen(), second.listen()
work(first.stop_listening)
thread = threading.Thread(target=work)
thread.start(), thread.join()
work(late.listen)
second.stop_listening()
try:
    list(numbers())
except KeyError:
    late.stop_listening()
work()
assert first.heard == ["call", 1], first.heard
assert second.heard == ["call", "gave 7"] * 2, second.heard
assert late.heard == [2, "gave 7", "call", 1, "gave 1", "call", 2, "gave None"], late.heard
assert sys.gettrace() is None and not tracing.is_active()
print(type(tracing.backend).__name__, sys.version_info >= (3, 12))
"""
PYTHONS = [
    *filter(None, (shutil.which(f"python3.{minor}") for minor in range(9, 15))),
    *map(str, sorted(Path.home().glob(".pyenv/versions/3.1[2-9].*/bin/python"))),
]


def root_of(node):
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return getattr(node, "id", None)


def test_nothing_else_patches_torch_or_sets_a_trace_function():
    for path in set(PROBE.rglob("*.py")) - set(PROBE.glob("hub/*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        imports = (n for n in nodes if isinstance(n, ast.ImportFrom) and root_name(n) == "torch")
        from_torch = {"torch", *(alias.asname or alias.name for n in imports for alias in n.names)}
        for node in nodes:
            name = getattr(node, "attr", None) or getattr(node, "id", "")
            assert not _RESERVED.fullmatch(name), f"{path}:{node.lineno}"
            if isinstance(node, ast.Call) and root_of(node.func) in ("wrap", "setattr"):
                assert root_of(node.args[0]) not in from_torch, f"{path}:{node.lineno}"
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                is_setting = ast.unparse(node).startswith("torch.backends.")
                assert is_setting or root_of(node) not in from_torch, f"{path}:{node.lineno}"


def root_name(statement):
    return (statement.module or "").partition(".")[0]


def test_this_torch_has_everything_on_the_hubs_list():
    assert hooks_missing_in(sys.executable) == []


@pytest.mark.parametrize("order", list(itertools.permutations("abc")), ids="".join)
def test_wrappers_come_off_in_any_order(order):
    owner = SimpleNamespace(say=str)
    undo = {n: wrap(owner, "say", lambda original, n=n: original() + n) for n in "abc"}
    for count, name in enumerate(order, 1):
        undo[name]()
        assert owner.say() == "".join(sorted(order[count:]))
    assert owner.say is str


def test_a_wrapper_of_the_scripts_own_stays():
    class Child(dict):
        pass

    undo = wrap(Child, "get", lambda *_: "ours")
    inner, Child.get = Child.get, lambda self, key: f"theirs, {inner(self, key)}"
    undo()
    assert Child(a=1).get("a") == "theirs, 1"


@pytest.mark.parametrize(
    "python", [sys.executable, *PYTHONS, *os.environ.get("PROFINE_PYTHONS", "").split()]
)
def test_listeners_come_and_go_in_the_middle_of_a_call(python):
    if subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip("it is a launcher's stub")
    environment = {**os.environ, "PYTHONPATH": str(SERVER)}
    done = subprocess.run(
        [python, "-B", "-c", LISTENING], capture_output=True, text=True, env=environment
    )
    assert done.stdout.split() in (["_Monitoring", "True"], ["_TraceFunction", "False"]), (
        done.stderr
    )

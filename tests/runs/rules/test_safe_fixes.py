"""`check --fix` leaves a training as it was. Each script prints what it computed."""

import contextlib
import io
import itertools
import os
import warnings
from unittest import mock

import numpy as np
import pytest
import torch

from rule_cases import CATALOG, fixed_files, issues_in
from support import REPOSITORY

# A fix that rests on a claim about the whole program would change each of these.
TRAPS = sorted((REPOSITORY / "tests/data/fixes").glob("*.py"))
LINTS = [rule for rule, entry in CATALOG.items() if entry.kind == "lint"]
IMPORTS = "import numpy as np\nimport torch\n"
IN_FORWARD = "class Net(torch.nn.Module):\n    def forward(self):\n        return {}\n"


def printed_by(code):
    try:
        with (
            mock.patch.dict(os.environ),
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stdout(io.StringIO()) as output,
        ):
            exec(code, {"__name__": "__main__"})
        return output.getvalue()
    finally:
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()


@pytest.mark.parametrize("trap", TRAPS, ids=lambda path: path.stem)
def test_a_trap_prints_the_same(project, trap):
    project.write("train.py", trap.read_bytes())
    expected = printed_by(project.read("train.py"))
    record = project.record("check", "--fix", "--select", ",".join(LINTS))
    assert printed_by(project.read("train.py")) == expected != ""
    assert record["fixed"] == []


def outcome_of(code):
    """Everything that later code could notice about `result`, and the next random number."""
    np.random.seed(0)
    names = {}
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(code, names)
    except Exception as error:
        return type(error)
    made = names["result"]
    layout = (
        made.dtype,
        made.device,
        made.shape,
        made.stride(),
        made.untyped_storage().resizable(),
    )
    values = None if made.is_meta else made.tolist()
    return layout, values, made.requires_grad, made.is_leaf, np.random.rand()


def count_safe_fixes(rule, scripts):
    """Each of them must leave its script's outcome as it was."""
    count = 0
    for code in scripts:
        case = {"rule": rule, "code": code}
        if [issue.fix_level for issue in issues_in(case)] == ["safe"]:
            assert outcome_of(fixed_files(case)["main.py"]) == outcome_of(code), code
            count += 1
    return count


ARRAYS = [
    "np.ones(2)",
    "np.ones((1, 2), dtype=np.float32)",
    "np.ones(2, dtype=np.int64)",
    "np.random.randn(2, 1)",
    "np.zeros((0, 4))",
    "np.zeros((none, 4))",
    "np.zeros(none)",
    "np.ones(())",
    "np.ones(2, dtype=object)",
    "np.ones(2, dtype='>f4')",
    "np.ones(2, np.longdouble)",
    "np.ones((2, 3), order='F')",
]
LISTS = [
    "[{0}]",
    "({0}, {0})",
    "[[{0}], [{0}]]",
    "[{0}, np.ones(2, dtype=np.float32)]",
    "[{0} for _ in range(2)]",
    "[{0} for _ in range(0)]",
    "[{0} for _ in range(none)]",
    "[{0} for _ in range(2, 2)]",
    "[{0} for _ in range(2) if none]",
    "[{0} for _ in range(2) for _ in ()]",
]


def test_stacking_is_safe_only_for_arrays_that_are_written_out():
    lists = [form.format(array) for form, array in itertools.product(LISTS, ARRAYS)]
    calls = [f"torch.tensor({data})" for data in lists]
    calls += [f"torch.{name}([np.random.rand(2)])" for name in ("as_tensor", "LongTensor")]
    scripts = (f"{IMPORTS}none = 0\nresult = {call}\n" for call in calls)
    assert count_safe_fixes("tensor_from_arrays", scripts) == 16


FACTORIES = [
    "torch.zeros(2, 0)",
    "torch.ones(*[2, 3], dtype=torch.long)",
    "torch.full((2,), 0.1)",
    "torch.eye(2)",
    "torch.ones(2, requires_grad=True)",
    "torch.ones(2, 2).tril()",
    "torch.arange(0, 1, 0.1)",
]
DEVICES = [
    "device = 'cpu'",
    "device = torch.device('meta' if torch.ones(1) else 'cpu')",
    "name = 'meta'\ndevice = name if name else f'{name}:0'",
    "device = torch.float64",
    "device = torch.ones(1, dtype=torch.int8)",
    "device = 'cpu'\ndef change():\n    global device\n    device = torch.half\nchange()",
    "for device in [torch.half]: pass",
]


def test_creating_on_a_device_is_safe_only_for_constants_and_sure_devices():
    scripts = (
        f"{IMPORTS}{device}\n{IN_FORWARD.format(f'{factory}.to(device)')}result = Net()()\n"
        for device, factory in itertools.product(DEVICES, FACTORIES)
    )
    assert count_safe_fixes("create_on_device", scripts) == 12

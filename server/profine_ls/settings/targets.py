"""Reads the description of a target from its YAML file, or from flags."""

import ast
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError

from profine_ls.errors import ProfineError
from profine_ls.probe.wire.targets import Arguments, TensorSpec, Value
from profine_ls.records.base import Model, describe_invalid
from profine_ls.settings.files import parse_yaml, read_text

FOLDER = "profine_config/targets"

_MAX_FILE_BYTES = 100_000
_MAX_VALUES = 10_000  # YAML aliases let a small file hold any number of values.
_FLOATS = "float32 float64 float16 bfloat16 complex64".split()
_INTEGERS = "int64 int32 int16 int8 uint8 bool".split()
_DTYPE_NAMES = {
    **{name: name for name in (*_FLOATS, *_INTEGERS)},
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "long": "int64",
    "int": "int32",
    "fp32": "float32",
    "fp16": "float16",
    "bf16": "bfloat16",
}
_EXPONENT = re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
_INPUT_FORM = "[NAME=]SHAPE[:DTYPE[:LOW..HIGH]], such as batch,128:int64:0..999"


def _dtype(name: object) -> str:
    if (known := _DTYPE_NAMES.get(str(name).lower().removeprefix("torch."))) is None:
        raise ValueError(f"{name} is not one of {', '.join(_FLOATS + _INTEGERS)}")
    return known


DType = Annotated[str, BeforeValidator(_dtype)]


class _Tensor(Model):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    shape: list[Any]
    dtype: DType = "float32"
    range: tuple[float, float] | None = None
    requires_grad: bool = False


class TargetSettings(Model):
    """Describes a target. None leaves the choice to the last profile, or to Profine."""

    model_config = ConfigDict(extra="forbid")

    target: str | None = None
    init: dict[str, Any] = {}
    inputs: Any = None
    samples: Any = None
    dims: dict[str, PositiveInt] = {}
    loss: str | None = None
    labels: Any = None
    backward: bool | None = None
    training: bool | None = None
    optimizer: str | None = None
    device: str | None = Field(None, pattern=r"^(cpu|cuda(:\d+)?)$")
    dtype: (
        Annotated[Literal["float32", "float64", "float16", "bfloat16"], BeforeValidator(_dtype)]
        | None
    ) = None
    autocast: Annotated[Literal["bfloat16", "float16"], BeforeValidator(_dtype)] | None = None

    def overridden_by(self, other: "TargetSettings") -> "TargetSettings":
        given = {name: value for name, value in other if value is not None}
        if other.inputs is not None or other.samples is not None:
            given |= {"inputs": other.inputs, "samples": other.samples}
        merged = {"init": self.init | other.init, "dims": self.dims | other.dims}
        return self.model_copy(update=given | merged)


class _Loader(yaml.SafeLoader):
    """Reads 1e-5 as a number, which YAML 1.1 does not, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in names:
                problem = f"{key.value} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            names.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+.0123456789"))


def load_target_settings(path: Path, name: str) -> TargetSettings:
    if not path.is_file():
        raise ProfineError("No such file.", name)
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise ProfineError(f"A target's file may have {_MAX_FILE_BYTES // 1000} kB.", name)
    keys = parse_yaml(read_text(path, name), name, _Loader)
    if not isinstance(keys, dict):
        raise ProfineError("Expected keys such as `target`, `init` and `inputs`.", name)
    return target_settings(name, **{str(k): v for k, v in keys.items() if v is not None})


def target_settings(origin: str | None = None, /, **keys: object) -> TargetSettings:
    """Validate the settings that come from a file, from flags or from an editor."""
    try:
        settings = TargetSettings.model_validate(keys)
        _count([settings.init, settings.inputs, settings.samples, settings.labels], _MAX_VALUES)
        for given in (settings.init, settings.samples, settings.labels):
            as_value(given)
        as_inputs(settings.inputs)
    except ValidationError as error:
        raise ProfineError(f"Invalid target: {describe_invalid(error)}.", origin) from error
    except (ValueError, RecursionError) as error:
        raise ProfineError(f"Invalid target: {error}.", origin) from error
    if settings.inputs is not None and settings.samples is not None:
        raise ProfineError("Give either `inputs` or `samples`.", origin)
    return settings


def as_value(given: Any) -> Value:
    if isinstance(given, Value):
        return given
    if isinstance(given, dict) and "shape" in given:
        return Value(kind="tensor", tensor=_tensor(_Tensor.model_validate(given)))
    if isinstance(given, dict) and given.keys() == {"python"}:
        return _expression(str(given["python"]))
    if isinstance(given, dict):
        return Value(kind="dict", entries={str(k): as_value(v) for k, v in given.items()})
    if isinstance(given, list):
        return Value(kind="list", items=list(map(as_value, given)))
    if isinstance(given, float) and not math.isfinite(given):
        return _expression(f"float('{given}')")
    is_plain = given is None or isinstance(given, bool | int | float)
    return Value(kind="literal", literal=given if is_plain else str(given))


def as_inputs(given: Any) -> Arguments | None:
    """Pass a list by position, a mapping by keyword, and anything else as the only argument."""
    if given is None or isinstance(given, Arguments):
        return given
    value = as_value(given)
    if value.kind == "dict":
        return Arguments(named=value.entries)
    if value.kind == "literal" or (value.items and all(v.kind == "literal" for v in value.items)):
        raise ValueError(f"the inputs {given!r} hold no tensor; write one as {{shape: [8, 64]}}")
    return Arguments(positional=value.items if value.kind == "list" else [value])


def pairs_from_flags(flag: str, texts: Iterable[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (equals and name.strip().isidentifier()):
            raise ProfineError(f"{flag} takes NAME=VALUE, not {text!r}.")
        pairs[name.strip()] = value.strip()
    return pairs


def value_from_flag(text: str) -> Value:
    words = {"true": True, "false": False, "null": None}
    if text in words:
        return as_value(words[text])
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        return as_value(text)
    # Names such as `relu` or `org/model-name` also parse as Python.
    is_word = re.fullmatch(r"[^\W\d][\w./-]*", text) and not isinstance(tree, ast.Constant)
    return Value(kind="word" if is_word else "python", text=text)


def inputs_from_flags(texts: Iterable[str]) -> Arguments | None:
    positional, named = [], {}
    for text in texts:
        name, _, form = text.rpartition("=")
        shape, _, rest = form.partition(":")
        dtype, _, limits = rest.partition(":")
        sizes = re.split(r"[,\s×]+|(?<=\d)x(?=\d)", shape.strip("[]() "))
        tensor = {
            "shape": [int(size) if size.isdecimal() else size for size in sizes if size],
            "dtype": dtype or "float32",
            "range": limits.split("..") if limits else None,
        }
        try:
            value = as_value(tensor)
        except ValueError as error:
            cause = describe_invalid(error) if isinstance(error, ValidationError) else error
            raise ProfineError(f"--input {text}: {cause}. Write {_INPUT_FORM}.") from error
        if name:
            named[name] = value
        else:
            positional.append(value)
    return Arguments(positional=positional, named=named) if positional or named else None


def _tensor(given: _Tensor) -> TensorSpec:
    for size in given.shape:
        if not (size.isidentifier() if isinstance(size, str) else type(size) is int and size > 0):
            raise ValueError(f"a shape holds positive whole numbers and names, not {size!r}")
    low, high = given.range or (None, None)
    if given.range and given.range[0] > given.range[1]:
        raise ValueError(f"the range from {low:g} to {high:g} is empty")
    if given.dtype in _INTEGERS and given.requires_grad:
        raise ValueError(f"a tensor of {given.dtype} cannot require gradients")
    if given.dtype in _INTEGERS and given.dtype != "bool" and given.range is None:
        raise ValueError(f"a tensor of {given.dtype} needs a range, as its values may be indices")
    return TensorSpec(
        shape=given.shape, dtype=given.dtype, low=low, high=high, requires_grad=given.requires_grad
    )


def _expression(text: str) -> Value:
    try:
        ast.parse(text.strip(), mode="eval")
    except SyntaxError as error:
        raise ValueError(f"{text!r} is not a Python expression ({error.msg})") from error
    return Value(kind="python", text=text.strip())


def _count(given: object, left: int) -> int:
    if left <= 0:
        raise ValueError(f"it holds more than {_MAX_VALUES:,} values")
    parts = given.values() if isinstance(given, dict) else given if isinstance(given, list) else ()
    left -= 1
    for part in parts:
        left = _count(part, left)
    return left

"""Flags that describe a module, function or steppable object, and where it is named."""

import re
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

from profine_ls.cli.options import PATH, Command, decorated
from profine_ls.errors import ProfineError
from profine_ls.settings import targets
from profine_ls.settings.targets import TargetSettings

_NAMED = re.compile(r"(?P<file>.+\.(?:py|ipynb))::?(?P<name>.*)")
_PLAIN_FLAGS = ("loss", "backward", "optimizer", "device", "dtype", "autocast")
_FLAGS = [
    click.option("--spec", type=PATH, help="A YAML file that describes FILE:NAME."),
    click.option("--init", multiple=True, metavar="NAME=VALUE", help="A constructor argument."),
    click.option(
        "--input",
        "inputs",
        multiple=True,
        metavar="[NAME=]SHAPE[:DTYPE[:LOW..HIGH]]",
        help="An input tensor, such as batch,128:int64:0..999.",
    ),
    click.option("--dim", multiple=True, metavar="NAME=SIZE", help="A named dimension."),
    click.option("--samples", metavar="EXPRESSION", help="A list of inputs, to use in turn."),
    click.option("--loss", help="mean, sum, mse, cross_entropy, or an expression of `output`."),
    click.option("--backward/--forward-only", default=None, help="With the backward pass or not."),
    click.option("--optimizer", help="One of torch.optim, to step after the backward pass."),
    click.option("--device", help="cpu or cuda [cuda if there is one]."),
    click.option("--dtype", help="The type of the module's parameters."),
    click.option("--autocast", metavar="bf16|fp16", help="Run the module under autocast."),
]


@dataclass(frozen=True)
class Named:
    file: Path
    name: str | None  # This is None for a script.
    given: TargetSettings


def with_target(command: Command) -> Command:
    """Add the flags that describe a target, and pass `named` in place of `script`."""

    @wraps(command)
    def wrapper(script: Path, spec: Path | None, samples: str | None, **values: Any) -> Any:
        init = targets.pairs_from_flags("--init", values.pop("init"))
        typed = targets.target_settings(
            init={name: targets.value_from_flag(text) for name, text in init.items()},
            inputs=targets.inputs_from_flags(values.pop("inputs")),
            dims=targets.pairs_from_flags("--dim", values.pop("dim")),
            samples=samples and {"python": samples},
            **{name: values.pop(name) for name in _PLAIN_FLAGS},
        )
        return command(named=_named(script, spec, typed), **values)

    return decorated(wrapper, _FLAGS)


def _named(argument: Path, spec: Path | None, typed: TargetSettings) -> Named:
    is_spec = argument.suffix.lower() in (".yaml", ".yml")
    spec = argument if is_spec else spec
    given = targets.load_target_settings(spec, str(spec)).overridden_by(typed) if spec else typed
    found = _NAMED.fullmatch((given.target or "") if is_spec else str(argument))
    if found is None and is_spec:
        raise ProfineError("Name what to measure, as in `target: model.py:Attention`.", str(spec))
    if found is None or (not is_spec and argument.is_file()):
        if given != TargetSettings():
            raise ProfineError(f"These flags describe a module. Name one, as in {argument}:Model.")
        return Named(argument, None, given)
    if not all(part.isidentifier() for part in found["name"].split(".")):
        raise ProfineError("Expected the name of a class or function after the colon.", found[1])
    file = Path(found["file"])
    beside = argument.parent / file
    return Named(beside if is_spec and beside.is_file() else file, found["name"], given)

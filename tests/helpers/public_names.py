"""Every name that a user's program or stored file can depend on. Run it to print them."""

import importlib
import json
import pkgutil
import tempfile
from pathlib import Path

import profine_ls.records
from profine_ls.cli.main import profine
from profine_ls.lsp.names import Command
from profine_ls.records.base import Record
from profine_ls.settings.project import ProjectSettings
from profine_ls.settings.tables import load_catalog

MANIFEST = Path(profine_ls.__file__).parents[2] / "package.json"


def public_names():
    contributed = json.loads(MANIFEST.read_text())["contributes"]
    with tempfile.TemporaryDirectory() as empty:
        rules = load_catalog(Path(empty))
    return [
        *(line for name, command in profine.commands.items() for line in flags_of(name, command)),
        *flags_of("profine", profine),
        *(f"protocol {command}" for command in Command),
        *(f"rule {name}" for name in rules),
        *(f"editor command {entry['command']}" for entry in contributed["commands"]),
        *(f"editor setting {name}" for name in contributed["configuration"]["properties"]),
        *(line for kind in [ProjectSettings, *record_kinds()] for line in fields_of(kind)),
    ]


def flags_of(name, command):
    for parameter in command.params:
        if parameter.param_type_name == "option":
            yield from (f"{name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))


def record_kinds():
    for found in pkgutil.iter_modules(profine_ls.records.__path__, "profine_ls.records."):
        importlib.import_module(found.name)
    kinds = [Record]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return kinds


def fields_of(kind):
    """By their path in the JSON, so that the classes inside may be renamed."""
    schema = kind.model_json_schema(mode="serialization")

    def below(path, node, seen):
        if (name := node.get("$ref", "").rpartition("/")[2]) and name not in seen:
            yield from below(path, schema["$defs"][name], {*seen, name})
        yield from (f"{path} = {value}" for value in node.get("enum", []))
        for field, inner in node.get("properties", {}).items():
            yield f"{path}.{field}"
            yield from below(f"{path}.{field}", inner, seen)
        for inner in (*node.get("anyOf", []), node.get("items"), node.get("additionalProperties")):
            if isinstance(inner, dict):
                yield from below(path, inner, seen)

    return below(kind.__name__, schema, set())


if __name__ == "__main__":
    print("\n".join(sorted(set(public_names()))))

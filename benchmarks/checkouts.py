"""Makes a copy of a public project ready to run, as public_scripts.toml describes it."""

import json
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import made_up_data

TABLE = Path(__file__).with_name("public_scripts.toml")

LAYERS = {"cpu": ["small", "cpu"], "simulated": ["small", "gpu"], "gpu": ["gpu"]}


@dataclass(frozen=True)
class Script:
    name: str
    root: Path
    path: str  # from the root
    applies: list[str]

    @property
    def folder(self) -> Path:
        return (self.root / self.path).parent

    @property
    def file(self) -> str:
        return Path(self.path).name


def load_table(path: Path = TABLE) -> dict[str, Any]:
    return tomllib.loads(path.read_text("utf-8"))


def prepare(name: str, entry: Any, checkouts: Path, work: Path, python: str, device: str) -> Script:
    """`device` is cpu, simulated or gpu. A copy that is there already is used as it is."""
    layers = [entry, *(entry.get(key, {}) for key in LAYERS[device])]
    applies = [edit for layer in layers for edit in layer.get("applies", [])]
    script = Script(name, work / name, entry["script"], applies)
    if script.root.exists():
        return script
    if not (checkouts / entry["checkout"]).is_dir():
        raise SystemExit(f"There is no checkout named {entry['checkout']}.")
    skipped = shutil.ignore_patterns(".git", "*.ipynb", "*.png", "*.gif", "*.jpg")
    shutil.copytree(checkouts / entry["checkout"], script.root, ignore=skipped)
    for path, kind in entry.get("data", {}).items():
        getattr(made_up_data, kind)(script.folder / path)
    for layer in layers:
        for path, replacements in layer.get("replace", {}).items():
            replace_in(script.folder / path, replacements)
    settings = {
        "python": python,
        "args": [argument for layer in layers for argument in layer.get("args", [])],
        "cwd": str(Path(script.path).parent),
    }
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    lines.append(f"env.PYTHONPATH = {json.dumps(str(script.root))}")
    (script.root / "pyproject.toml").write_text("\n".join(["[tool.profine]", *lines, ""]))
    return script


def replace_in(file: Path, replacements: dict[str, str]) -> None:
    text = file.read_text("utf-8")
    for old, new in replacements.items():
        if old not in text:
            raise SystemExit(f"{file} no longer has {old!r}.")
        text = text.replace(old, new)
    file.write_text(text, "utf-8")

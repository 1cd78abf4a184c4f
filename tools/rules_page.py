"""Writes docs/rules.md from the catalog: `make docs`."""

import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

from profine_ls.analysis.python.program import MAX_IMPORTED_FILES
from profine_ls.rules.registry import SECTIONS, sections
from profine_ls.settings.tables import RULES_PAGE, Optimization, load_catalog
from profine_ls.source.parsing import MAX_NESTING, MAX_SOURCE_BYTES

_INTRODUCTION = f"""\
# Rules

<!-- Generated from config/catalog.yaml by `make docs`. -->

Rules resolve imports, follow calls across the project's files, and know whether code runs in the
training step, in evaluation, in a dataset or once. A rule that is unsure reports the line and says
why it offers no fix. After a profile, a finding shows its cost. One that costs under 1% of the step
is only named by `suggest`, and one under 3% is a hint in the editor.

**Fixes.** There are three kinds, which `--json` gives as `fix_level`.

- A *safe* fix is proven by its own lines, for every input. `check --fix`, the pre-commit hook,
  Fix All and the quick fix apply it. Only [tensor_from_arrays](#tensor_from_arrays) and
  [create_on_device](#create_on_device) have such fixes, and not in a file that has `import *` or
  is analysed with code that patches torch or NumPy.
- An *unsafe* fix should change only what its class says, but nothing has shown that.
  `check --fix --unsafe-fixes` applies it, and so does **Apply** in the editor's preview.
- A fix *needs proof* if it rests on a claim about the whole program, such as that a result needs
  no gradient, or on the one path that a profile saw. `optimize` and the editor's "Benchmark, then
  apply" try it, and `edit` writes it for you to benchmark. Every exact fix that is not safe is one.

An unsafe fix is applied only if the project's [interpreter](running.md#the-interpreter) has the
torch that it needs, on a CPU as on a GPU. Profine starts that interpreter to ask, without importing
torch, and also any that a script's own settings name. If none is found, or `python` is a command
with a prefix, name a local one with `--python`. Nothing is started in an untrusted workspace.

**Class.** It says how far results may move, and so sets the [tolerance](same-training.md) of the
check: *exact*, *reordered arithmetic* or *reduced precision*. `check` never applies what
*changes training*.

**Level.** A *warning* is a slowdown in the code. A *suggestion* is a switch that is off. A rule
*on request* suits only some scripts: name it in `--select` or `edit --optimization`, or pick it
under Refactor in the editor. `optimize` tries those that the profile speaks for.

Without a profile, a finding is shown only on request where the code suggests that it would not pay:

- A switch such as bfloat16 needs a kind of model that it helps: attention,
  convolutions or a pretrained network.
- It is in a part of an imported file that nothing uses, or in a copy of a file, as in a
  run's folder.
- It needs a newer torch than the README names. If the project's requirements pin such a
  release, the fix is not offered at all.
- It saves a wait for the GPU, but another wait remains in every step.
- A setting's default leaves it unused, as one GPU leaves `DataParallel`.

**The project's own switch.** For `DataLoader(rows, num_workers=cfg.data.workers)`, the fix is this:

```diff
 data:
-  workers: 0  # raise it on a large machine
+  workers: 4  # raise it on a large machine
```

Workers, bfloat16, compiling, anomaly detection and checkpointing are changed where the project sets
them. That is a key in a YAML, JSON or TOML file that the profiled run read, a flag's default, or a
field of a class of settings. It covers `Trainer(**cfg)`, a trainer that Hydra instantiates,
`TrainingArguments`, TRL and Accelerate. If one of the run's arguments sets the value, `edit` and
`optimize` change that argument instead, and tell you the arguments to run the script with
(`arguments` in their records). The fix is declined if two keys could be meant. A flag that
replaces the model with its compiled form is left off if that would rename a checkpoint's keys.

Silence a line with `# profine: ignore[id]`. The [settings](settings.md) select and ignore rules,
and add your own. Files over {MAX_SOURCE_BYTES // 1_000_000} MB or nested more than {MAX_NESTING}
levels deep are not analysed, nor are a script's imports past the first {MAX_IMPORTED_FILES:,}.

A rewrite that has *run only on a simulated GPU* works, but its gain on a real card is unmeasured.
"""


def render(catalog: Mapping[str, Optimization]) -> str:
    parts = [_INTRODUCTION.rstrip(), "\n".join(_index(catalog))]
    for section in SECTIONS:
        parts.append(f"## {section.capitalize()}")
        for name in (name for name in catalog if sections()[name] == section):
            parts += _entry(name, catalog)
    return "\n\n".join(parts) + "\n"


def _index(catalog: Mapping[str, Optimization]) -> Iterator[str]:
    for section in SECTIONS:
        links = (f"[{name}](#{name})" for name in catalog if sections()[name] == section)
        yield f"- {section.capitalize()}: {', '.join(links)}"


def _entry(name: str, catalog: Mapping[str, Optimization]) -> Iterator[str]:
    entry = catalog[name]
    yield f"### {name}"
    yield _filled(f"**{entry.title}.** {entry.explanation}")
    yield f"```diff\n{entry.example.rstrip()}\n```"
    if entry.limits:
        yield _filled(entry.limits)
    yield _filled(f"*{'; '.join(_facts(entry, catalog))}.*")


def _facts(entry: Optimization, catalog: Mapping[str, Optimization]) -> Iterator[str]:
    yield entry.level.replace("_", " ").capitalize()
    yield "advice only" if entry.advice_only else entry.edit_class.replace("_", " ")
    if "memory" in entry.goals:
        yield "saves memory"
    if entry.needs_gpu:
        capability = entry.min_compute_capability
        yield "helps on a GPU" + (
            f" of compute capability {capability:g} or more" if capability else ""
        )
    if entry.needs_gpu and not entry.advice_only and not entry.verified_on_gpu:
        yield "run only on a simulated GPU"
    if entry.min_torch:
        yield "needs torch {}.{}".format(*entry.min_torch)
    if entry.min_torch_on_cpu:
        yield "on a CPU needs torch {}.{}".format(*entry.min_torch_on_cpu)
    if entry.needs_tool:
        yield f"needs {entry.needed_tool}"
    if entry.prerequisites:
        yield f"goes after {', '.join(f'`{name}`' for name in entry.prerequisites)}"
    if rivals := [f"`{name}`" for name, other in catalog.items() if entry.excludes(other)]:
        yield f"excludes {', '.join(rivals)}"


def _filled(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


if __name__ == "__main__":
    RULES_PAGE.write_text(render(load_catalog(Path(__file__).parent)), "utf-8")

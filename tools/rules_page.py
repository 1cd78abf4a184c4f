"""Writes docs/rules.md from the catalog: `make docs`."""

import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

from profine_ls.analysis.python.program import MAX_IMPORTED_FILES
from profine_ls.settings.tables import RULES_PAGE, Optimization, load_catalog
from profine_ls.source.parsing import MAX_NESTING, MAX_SOURCE_BYTES

_INTRODUCTION = f"""\
# Rules

<!-- Generated from config/catalog.yaml by `make docs`. -->

```console
$ profine check starved_cnn.py
starved_cnn.py:22:17: tensor_from_arrays A tensor built from a list of NumPy arrays is read …
starved_cnn.py:50: No code here turns on loader workers, mixed precision or torch.compile. …
```

The first line is a lint, and the second is the hint that offers a profile. There are four kinds of
rule.

- A **lint** reads a few lines of one file, with its imports resolved. It shows as you type, and in
  `check`. A file gets the same lints alone as in its folder. One whose worth depends on its cost,
  [create_on_device](#create_on_device), waits for a profile unless you select it.
- A **switch** is an option of torch or of a framework that a profile showed to be off. Before a
  profile, one hint on the training loop names the big ones that no code turns on.
- A **step rewrite** changes code that a profile recorded in the training step.
- A **transformation** suits any code of a certain form. Only `optimize` tries one, on code that the
  profile shows to be hot, and [shadow calls](rewrites.md) decide whether it is right there.

Switches and step rewrites show in the editor and in `suggest` after a profile, but not after an
imported trace. `check --select` and `edit --optimization` take them from the stored profile, or say
that they need one. They never go by a variable's name.

A rule that is unsure reports the line and says why it offers no fix. After a profile, a finding
shows its cost. One that costs under 1% of the step is only named by `suggest`, and one under 3% is
faded in the editor.

**Fixes.** There are three kinds, which `--json` gives as `fix_level`.

- A *safe* fix is proven by its own lines, for every input. `check --fix`, the pre-commit hook,
  Fix All and the quick fix apply it. Only [tensor_from_arrays](#tensor_from_arrays) and
  [create_on_device](#create_on_device) have such fixes, and not in a file that has `import *` or
  imports code that patches torch or NumPy.
- An *unsafe* fix is a lint's that should change only rounding, but nothing has shown that.
  `check --fix --unsafe-fixes` applies it, and so does **Apply** in the editor's preview.
- Every other fix *needs proof*, as do all those of switches and step rewrites. It rests on a claim
  about the whole program, or on the one path that a profile saw. `optimize` and the editor's
  "Benchmark, then apply" try it, and `edit` writes it for you to benchmark.

An unsafe fix is applied only if the project's [interpreter](running.md#the-interpreter) has the
torch that it needs. If none is found, or `python` is a command with a prefix, name a local one with
`--python`.

**Class.** It says how far results may move: *exact*, *reordered arithmetic* or *reduced precision*.
That sets the [tolerance](verdicts.md#the-maths-and-the-rounding) of the check. `check` never
applies what *changes training*.

**Level.** A *warning* is a slowdown in the code. A *suggestion* is a switch that is off. A rule
*on request* suits only some scripts: name it in `--select` or `edit --optimization`, or pick it
under Refactor in the editor. `optimize` tries those that the profile speaks for.

**The project's own switch.** For `DataLoader(rows, num_workers=cfg.data.workers)`, the fix is this:

```diff
 data:
-  workers: 0  # raise it on a large machine
+  workers: 4  # raise it on a large machine
```

A switch is changed where the project sets it. That is a key in a YAML, JSON or TOML file that the
profiled run read, a flag's default such as that of `--amp`, or a field of a class of settings. The
profile records the options that are in effect in Lightning's `Trainer`, in `Accelerator`, and in
`TrainingArguments` and TRL's configurations, whether the script, Hydra or `HfArgumentParser` built
them. If one of the run's arguments sets the value, `edit` and `optimize` change that argument
instead, and tell you the arguments to run the script with (`arguments` in their records). The fix
is declined if two keys could be meant. A flag that replaces the model with its compiled form is
left off if that would rename a checkpoint's keys.

Silence a line with `# profine: ignore[id]`, and the hint with `ignore[profile]`.
The [settings](command-line.md#settings) select and ignore rules, and add your own.
Files over {MAX_SOURCE_BYTES // 1_000_000} MB or nested more than {MAX_NESTING}
levels deep are not analysed, nor are a script's imports past the first {MAX_IMPORTED_FILES:,}.

A rewrite that has *run only on a simulated GPU* works, but its gain on a real card is unmeasured.
"""


_SECTIONS = {
    "lint": "Lints",
    "switch": "Switches",
    "step": "Step rewrites",
    "transformation": "Transformations",
}


def render(catalog: Mapping[str, Optimization]) -> str:
    parts = [_INTRODUCTION.rstrip(), "\n".join(_index(catalog))]
    for kind, section in _SECTIONS.items():
        parts.append(f"## {section}")
        for name in (name for name in catalog if catalog[name].kind == kind):
            parts += _entry(name, catalog)
    return "\n\n".join(parts) + "\n"


def _index(catalog: Mapping[str, Optimization]) -> Iterator[str]:
    for kind, section in _SECTIONS.items():
        links = (f"[{name}](#{name})" for name in catalog if catalog[name].kind == kind)
        yield f"- {section}: {', '.join(links)}"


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
    if options := dict.fromkeys(f"`{row.option}` in {row.framework}" for row in entry.options):
        yield f"sets {', '.join(options)}"
    if entry.prerequisites:
        yield f"goes after {', '.join(f'`{name}`' for name in entry.prerequisites)}"
    if rivals := [f"`{name}`" for name, other in catalog.items() if entry.excludes(other)]:
        yield f"excludes {', '.join(rivals)}"


def _filled(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


if __name__ == "__main__":
    RULES_PAGE.write_text(render(load_catalog(Path(__file__).parent)), "utf-8")

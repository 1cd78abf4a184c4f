"""Divides a step or a line into a tree: by phase, then by module or data transform."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from profine_ls.probe.wire.training import Transform
from profine_ls.records.profile import Part

MODEL, REST = "forward and backward", "the rest"

_LEAST_PART = 0.01  # This is a share of the whole tree.


@dataclass
class _Node:
    ms: float = 0.0
    backward_ms: float = 0.0
    children: dict[str, "_Node"] = field(default_factory=lambda: defaultdict(_Node))

    def add(self, path: Sequence[str], ms: float, backward_ms: float = 0.0) -> None:
        self.ms += ms
        self.backward_ms += backward_ms
        if path:
            self.children[path[0]].add(path[1:], ms, backward_ms)

    def absorb(self, other: "_Node") -> None:
        self.add((), other.ms, other.backward_ms)
        for name, child in other.children.items():
            self.children[name].absorb(child)


def tree(costs: Iterable[tuple[str, str, float]], transforms: Sequence[Transform]) -> list[Part]:
    """Build the tree from costs, each of which is a phase, a module's path and milliseconds."""
    root, loading_ms = _Node(), sum(row.ms for row in transforms)
    for phase, module, ms in costs:
        if phase in ("forward", "backward"):
            root.add(
                [MODEL, *filter(None, module.split("."))], ms, ms if phase == "backward" else 0.0
            )
        elif phase == "data" and loading_ms:
            for row in transforms:
                root.add([phase, *row.path], ms * row.ms / loading_ms)
        else:
            root.add([phase], ms)
    _merge_repeated_blocks(root)
    return _parts_of(root, _LEAST_PART * root.ms, is_root=True)


def has_branches(parts: Sequence[Part]) -> bool:
    """Return whether the tree says more than a line's forward and backward times do."""
    return sum(part.name != REST for part in parts) > 1 or any(has_branches(p.parts) for p in parts)


def rows(
    parts: Sequence[Part], least_ms: float, parent: str | None = None, depth: int = 0
) -> Iterator[tuple[int, Part]]:
    """Yield each part with its depth. Those below `least_ms` make one row, if that is no less."""
    shown = [part for part in parts if part.ms >= least_ms and part.name != REST]
    hidden = [part for part in parts if part not in shown]
    for part in shown:
        name = "all blocks" if part.name == "*" else part.name
        yield depth, part.model_copy(update={"name": name})
        yield from rows(part.parts, least_ms, name, depth + 1)
    if shown and (ms := sum(part.ms for part in hidden)) >= least_ms:
        name = f"other work in {parent}" if parent else "smaller parts"
        backward_ms = sum(part.backward_ms for part in hidden)
        yield depth, Part(name=name, ms=ms, backward_ms=backward_ms)


def _merge_repeated_blocks(node: _Node) -> None:
    """Merge `layers.0` and `layers.1` into `layers.*` if their parts have mostly equal names."""
    blocks = {n: child for n, child in node.children.items() if n.isdecimal() and child.children}
    if blocks:
        usual = max(blocks.values(), key=lambda block: block.ms).children.keys()
        alike = [n for n, block in blocks.items() if 2 * len(usual & block.children) > len(usual)]
        for name in alike if len(alike) > 1 else ():
            node.children["*"].absorb(node.children.pop(name))
    for child in node.children.values():
        _merge_repeated_blocks(child)


def _parts_of(node: _Node, least_ms: float, is_root: bool = False) -> list[Part]:
    parts = []
    for name, child in sorted(node.children.items(), key=lambda item: -item[1].ms):
        if child.ms <= least_ms:
            break
        # A module that only holds one other is named together with it.
        while not is_root and len(child.children) == 1:
            ((inner_name, inner),) = child.children.items()
            if child.ms - inner.ms > least_ms:
                break
            name, child = f"{name}.{inner_name}", _Node(child.ms, child.backward_ms, inner.children)
        inside = _parts_of(child, least_ms)
        parts.append(Part(name=name, ms=child.ms, backward_ms=child.backward_ms, parts=inside))
    rest_ms = node.ms - sum(part.ms for part in parts)
    if parts and rest_ms > 1e-9:
        backward_ms = max(0.0, node.backward_ms - sum(part.backward_ms for part in parts))
        parts.append(Part(name=REST, ms=rest_ms, backward_ms=backward_ms))
    return parts

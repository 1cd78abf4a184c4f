"""Finds the side effects of an edit, which a check of numerical equivalence would not show."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator

from profine_ls.source.parsing import parse
from profine_ls.source.project import Files

_DYNAMIC_IMPORTS = ("__import__", "import_module")
_OUTPUT = re.compile(
    r"(.*\.)?(print|write\w*|dump|\w*save\w*|to_csv|add_(scalar|image|histogram)s?|set_postfix)"
    r"|(.*\.)?(log(ger|ging)\.\w+|log_(dict|metrics?|artifacts?))|(self|wandb|run|accelerator)\.log"
)


def new_imports(before: Files, after: Files) -> list[str]:
    """Return the imports that an edit added to any file."""
    found = (
        _counted(_imports, after, path).keys() - _counted(_imports, before, path) for path in after
    )
    return sorted(set().union(*found))


def dropped_calls(before: Files, after: Files) -> list[str]:
    """Return the calls that save, log or print and that an edit removed."""
    old, new = (
        sum((_counted(_outputs, files, path) for path in after), Counter[str]())
        for files in (before, after)
    )
    return sorted(old - new)


def _counted(find: Callable[[ast.AST], Iterator[str]], files: Files, path: str) -> Counter[str]:
    return Counter(name for node in ast.walk(parse(files[path])) for name in find(node))


def _imports(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        package = "." * node.level + (f"{node.module}." if node.module else "")
        yield from (package + alias.name for alias in node.names)
    elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_DYNAMIC_IMPORTS):
        yield ast.unparse(node)


def _outputs(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Call) and _OUTPUT.fullmatch(name := ast.unparse(node.func)):
        yield name

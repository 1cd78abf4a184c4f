"""A data frame indexed for each sample."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.syntax import last_name
from profine_ls.analysis.training import Training
from profine_ls.rules.base import Finding, Module, Program, Rule


def find(program: Program, module: Module) -> Iterator[Finding]:
    reported = set()
    for node in module.nodes(ast.Subscript):
        if not isinstance(node.value, ast.Attribute) or last_name(node.value) not in (
            "iloc",
            "loc",
        ):
            continue
        function = module.function_of(node)
        if function not in reported and program.analysis(Training).runs_in_dataset(module, node):
            reported.add(function)
            message = (
                "Indexing a data frame for each sample is slow. Take its columns as arrays once."
            )
            yield Finding(module, node, message)


RULE = Rule("pandas_row_access", find)

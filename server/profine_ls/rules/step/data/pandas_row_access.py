"""Finds a dataset that indexes a pandas data frame for each sample."""

from collections.abc import Iterator

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.loaders import loaders_in, loading_code
from profine_ls.analysis.python.module import Function
from profine_ls.analysis.python.syntax import lines_of
from profine_ls.rules.base import Finding, Module, Rule
from profine_ls.rules.step.data.frame_rows import as_arrays, cells_read, row_reads

_MESSAGE = "Indexing a data frame for each sample is slow. Take its columns as arrays once."


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    code = (found for loader in loaders_in(facts) for found in loading_code(facts, loader))
    for where, function in dict.fromkeys(code):
        if where is not module or not isinstance(function, Function):
            continue
        if reads := [read for read in row_reads(function) if module.function_of(read) is function]:
            cells = [found.node for found in cells_read(facts.program, module, function) or ()]
            lines = frozenset((module.path, n) for node in (*reads, *cells) for n in lines_of(node))
            first = min(reads, key=lambda read: (read.lineno, read.col_offset))
            yield Finding(
                module, first, _MESSAGE, as_arrays(facts.program, module, function), lines
            )


RULES = [Rule("pandas_row_access", find)]

"""Finds a dataset that decodes each sample again in every epoch, before its random augmentation."""

import ast
import textwrap
from collections.abc import Iterator, Sequence

from profine_ls.analysis.facts import StepFacts
from profine_ls.analysis.loaders import dataset_method, loaders_in
from profine_ls.analysis.python.module import Function
from profine_ls.analysis.python.program import Located
from profine_ls.analysis.python.syntax import lines_of, names_in, without_docstring
from profine_ls.rules.base import Finding, Fix, Module, Reason, Rule, because
from profine_ls.rules.step.constants import changes_in_place
from profine_ls.rules.step.data.preparing import may_draw, why_not_prepared
from profine_ls.source.statements import words_in

_MESSAGE = "Each epoch repeats this part with the same result; only what follows it is random."
_MIN_SHARE = 0.3  # This is a share of a sample's time.
_METHOD, _CACHE = "prepare_sample", "prepared_samples"


def find(facts: StepFacts, module: Module) -> Iterator[Finding]:
    getters = {dataset_method(facts, x.seen, "__getitem__"): x for x in reversed(loaders_in(facts))}
    for found, loader in getters.items():
        samples = loader.seen.samples
        if not (found and found.module is module and samples and samples.random_line):
            continue
        getter, owner = found.node, module.class_of(found.node)
        random = facts.statement_at(module, samples.random_line)
        body = without_docstring(getter)
        fixed = [s for s in body if random and (s.end_lineno or 0) < random.lineno]
        if not (owner and fixed) or fixed == body or _METHOD in words_in(owner):
            continue
        if may_draw(module, *fixed) or samples.ms_before_random < _MIN_SHARE * samples.ms:
            continue
        seconds = samples.count * samples.ms_before_random / 1000
        obstacle = why_not_prepared(
            facts, loader, seconds, samples.count * samples.size_before_random
        )
        code: list[Located[ast.stmt]] = [Located(module, statement) for statement in fixed]
        code += [function for statement in fixed for function in facts.functions_under(statement)]
        lines = frozenset((where.path, line) for where, node in code for line in lines_of(node))
        fix = obstacle or _fix(module, owner, getter, fixed)
        yield Finding(module, fixed[0], _MESSAGE, fix, lines, setup_s=seconds)


def _fix(
    module: Module, owner: ast.ClassDef, getter: Function, fixed: Sequence[ast.stmt]
) -> Fix | Reason:
    builder = next((m for m in owner.body if getattr(m, "name", "") == "__init__"), None)
    rest, index = getter.body[getter.body.index(fixed[-1]) + 1 :], getter.args.args[1].arg
    stores = (n for s in fixed for n in ast.walk(s) if isinstance(n, ast.Name))
    made = dict.fromkeys(node.id for node in stores if isinstance(node.ctx, ast.Store))
    kept = [name for name in made if any(name in names_in(statement) for statement in rest)]
    leaves = any(
        isinstance(n, ast.Return) for s in (*fixed, builder or getter) for n in ast.walk(s)
    )
    has_subclass = any(owner.name in words_in(*other.bases) for other in module.nodes(ast.ClassDef))
    if not isinstance(builder, Function) or not kept or leaves or has_subclass:
        return because("cannot_move_line", line=fixed[0].lineno)
    for statement in rest:
        # A call whose result is dropped works in place.
        dropped = (n for n in ast.walk(statement) if isinstance(n, ast.Expr))
        for name in changes_in_place(statement).union(*map(names_in, dropped)) & set(kept):
            return because("sample_changes_in_place", name=name, line=statement.lineno)
    text = "".join(module.source.lines[fixed[0].lineno - 1 : fixed[-1].end_lineno])
    body = textwrap.dedent(text.replace("\r\n", "\n")) + f"return {', '.join(kept)}"
    indent = module.source.line(fixed[0].lineno)[getter.col_offset : fixed[0].col_offset]
    method = f"\ndef {_METHOD}(self, {index}):\n{textwrap.indent(body, indent)}\n\n"
    filling = f"self.{_CACHE} = [self.{_METHOD}({index}) for {index} in range(len(self))]"
    return Fix(
        before={getter: method, fixed[0]: f"{', '.join(kept)} = self.{_CACHE}[{index}]"},
        moved=tuple(fixed),
        after={builder.body[-1]: filling},
    )


RULES = [Rule("decode_once", find)]

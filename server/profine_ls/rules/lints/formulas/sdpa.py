"""Finds attention that is written out by hand, and replaces it with the fused function."""

import ast
from collections.abc import Iterator

from profine_ls.analysis.python.syntax import lines_of, number, variable
from profine_ls.rules.base import Finding, Fix, Lint, Module, Program, Reason, because
from profine_ls.rules.lints.formulas.attention import mask, scale
from profine_ls.rules.lints.formulas.attention.parse import Attention, Dropout, parse_attention
from profine_ls.rules.lints.formulas.operations import differentiates_twice
from profine_ls.rules.spelling import call_text, operand, spell, text_of


def find(program: Program, module: Module) -> Iterator[Finding]:
    products: list[ast.expr] = [
        *(node for node in module.nodes(ast.BinOp) if isinstance(node.op, ast.MatMult)),
        *module.calls_named("matmul", "bmm", "einsum"),
    ]
    for product in products if module.uses("softmax", "Softmax") else []:
        attention = parse_attention(program, module, product)
        if attention is None or _is_fallback(module, product):
            continue
        statements = [*attention.chain.statements, attention.chain.last]
        yield Finding(
            module,
            min(statements, key=lambda statement: statement.lineno),
            "Attention written out by hand stores the whole score matrix and passes over it often.",
            _obstacle(program, module, attention) or _fix(program, module, attention),
            frozenset((module.path, line) for node in statements for line in lines_of(node)),
            needs_proof=_rests_on_unknown_values(program, module, attention),
        )


def _is_fallback(module: Module, product: ast.expr) -> bool:
    """Tell whether the author knows the fused function, and keeps this code as a fallback."""
    is_transformers = module.imports_library("transformers") and module.uses(
        "ALL_ATTENTION_FUNCTIONS"
    )
    return bool(is_transformers) or module.scope_of(product) in module.fact(_scopes_with_the_kernel)


def _scopes_with_the_kernel(module: Module) -> set[ast.AST]:
    return set(map(module.scope_of, module.calls_named("scaled_dot_product_attention")))


def _obstacle(program: Program, module: Module, attention: Attention) -> Reason | None:
    if use := attention.chain.outside_use():
        return because("result_not_returned", name=use.id, line=use.lineno)
    if differentiates_twice(program):
        return because("second_derivative")
    if len(attention.masks) > 1 or len(attention.dropouts) > 1:
        return because("several_masks")
    for factor in attention.factors:
        if scale.is_made_by_torch(program, module, factor.value):
            return because("scale_may_be_tensor", expression=text_of(module, factor.value))
    for found in attention.masks:
        if found.fill is None:
            if number(found.hidden) is not None or variable(attention.query) is None:
                return because("may_not_be_mask", expression=text_of(module, found.hidden))
            continue
        fill = mask.fill_kind(module, found.fill)
        if fill is None:
            return because("unknown_mask_value")
        if fill == "finite" and not mask.is_causal(program, module, found):
            return because("fully_masked_row")
    inputs = [attention.query, attention.key, *(factor.value for factor in attention.factors)]
    inputs += [
        part for found in attention.masks for part in (found.hidden, found.present_if) if part
    ]
    for given in inputs:
        if attention.chain.is_changed_later(given):
            return because("input_changes", expression=text_of(module, given))
    return None


def _rests_on_unknown_values(program: Program, module: Module, attention: Attention) -> bool:
    """Tell whether a scale may be a tensor after all, or an added mask may be a number."""
    factors = (factor.value for factor in attention.factors)
    is_known = all(scale.is_python_number(program, module, factor) for factor in factors)
    return not is_known or any(found.fill is None for found in attention.masks)


def _fix(program: Program, module: Module, attention: Attention) -> Fix:
    arguments = [
        text_of(module, node) for node in (attention.query, attention.key, attention.value)
    ]
    causal = False
    for found in attention.masks:
        causal = mask.is_causal(program, module, found) and mask.is_self_attention(
            module, attention
        )
        if not causal:
            arguments.append(f"attn_mask={mask.mask_argument(module, found, attention.query)}")
    arguments += [f"dropout_p={_probability(module, dropout)}" for dropout in attention.dropouts]
    if causal:
        arguments.append("is_causal=True")
    if not scale.is_default_scale(module, attention):
        arguments.append(f"scale={scale.scale_code(module, attention.factors)}")
    functional = spell(module, "torch.nn.functional", attention.output)
    function = f"{functional.code}.scaled_dot_product_attention"
    return Fix(
        replacements={attention.output: call_text(module, attention.output, function, arguments)},
        removals=tuple(attention.chain.statements),
        imports=functional.imports,
    )


def _probability(module: Module, dropout: Dropout) -> str:
    if dropout.layer is not None:
        layer = operand(module, dropout.layer)
        return f"{layer}.p if {layer}.training else 0.0"
    probability = operand(module, dropout.probability) if dropout.probability else "0.5"
    if dropout.training is None:
        return probability
    return f"{probability} if {operand(module, dropout.training)} else 0.0"


RULES = [Lint("sdpa", find)]

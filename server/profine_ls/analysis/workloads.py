"""What the text tells of a model's kind, for the switches that help only some kinds."""

import ast
import re

from profine_ls.analysis.facts import facts_of
from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program

_WITH_PRODUCTS = """MultiheadAttention Transformer TransformerEncoderLayer TransformerDecoderLayer
from_pretrained scaled_dot_product_attention transformers""".split()
_WITH_IMAGES = "Conv2d Conv3d ConvTranspose2d create_model".split()
_GYMS = ("gym", "gymnasium")
_GRAPH_LIBRARIES = ("torch_geometric", "dgl")


def may_have_large_products(program: Program, module: Module) -> bool:
    """With a profile, the measured costs decide instead."""
    if facts_of(program, module) is not None:
        return True
    # Attention over a graph's edges has small products, whose shapes vary.
    is_graph = program.any_related(module, Module.imports_library, *_GRAPH_LIBRARIES)
    return program.any_related(module, _has_attention) and not is_graph


def may_have_images(program: Program, module: Module) -> bool:
    return facts_of(program, module) is not None or program.any_related(module, _has_images)


def may_be_small(program: Program, module: Module) -> bool:
    return facts_of(program, module) is not None or not may_be_large(program, module)


def may_be_large(program: Program, module: Module) -> bool:
    """Own kernels may lack half precision, and stop the compiler. A policy is small."""
    if facts_of(program, module) is None and program.mentions(module, "cpp_extension", *_GYMS):
        return False
    return may_have_large_products(program, module) or may_have_images(program, module)


def has_adapters(module: Module) -> bool:
    """Then few parameters are trained, beside the passes through a large model."""
    return any(
        re.search("(^|[._])(lora|peft)", (b.imported or "").lower()) for _, b in module.imports()
    )


def _has_attention(module: Module) -> bool:
    multiplies = module.mentions("matmul", "einsum") or bool(module.nodes(ast.MatMult))
    return module.mentions(*_WITH_PRODUCTS) or (
        multiplies and module.mentions("softmax", "Softmax")
    )


def _has_images(module: Module) -> bool:
    return module.mentions(*_WITH_IMAGES) or (
        module.mentions("torchvision") and module.mentions("models")
    )

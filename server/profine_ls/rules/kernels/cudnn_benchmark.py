"""Convolutions of fixed shapes, without cuDNN's search for their fastest algorithm."""

from collections.abc import Iterator

from profine_ls.analysis.frameworks import lightning_trainers, may_use_gpu, on_gpu
from profine_ls.analysis.models import has_convolutions, parts_of
from profine_ls.analysis.steps import first_steps
from profine_ls.rules.base import WHOLE_STEP, Finding, Fix, Module, Program, Rule, with_keywords
from profine_ls.rules.spelling import spell
from profine_ls.rules.switches import training_start, why_shapes_prevent

_MESSAGE = "cuDNN guesses an algorithm for each convolution; with fixed shapes it could time them."
_DECIDED = ("benchmark", "deterministic", "use_deterministic_algorithms")
_VARYING_SHAPES = ("pad_sequence", "collate_fn", "RandomShortestSize", "RandomResize")


def find(program: Program, module: Module) -> Iterator[Finding]:
    start = training_start(program, module)
    if start is None or program.mentions(module, *_DECIDED, *_VARYING_SHAPES):
        return
    for trainer in on_gpu(lightning_trainers(module)):
        fits = [call.args[0] for call in module.calls_named("fit") if call.args]
        parts = [part for model in fits for part in parts_of(program, module, model)]
        if has_convolutions(parts):
            fix = with_keywords(trainer, benchmark="True")
            yield Finding(module, trainer.func, _MESSAGE, fix, WHOLE_STEP)
    calls = [call for step in first_steps(program, module) for call in step.model_calls]
    convolving = (c for c in calls if has_convolutions(parts_of(program, module, c.func)))
    if may_use_gpu(program, module) and (call := next(convolving, None)):
        cudnn = spell(module, "torch.backends.cudnn", start)
        fix = Fix(before={start: f"{cudnn.code}.benchmark = True"}, imports=cudnn.imports)
        yield Finding(module, call, _MESSAGE, fix, WHOLE_STEP)


RULE = Rule("cudnn_benchmark", find, why_shapes_prevent)

"""Where Lightning and Hugging Face keep the switches that a hand-written loop sets itself."""

import ast
import re

from profine_ls.analysis.python.module import Module
from profine_ls.analysis.python.program import Program
from profine_ls.analysis.python.syntax import has_unpacking, is_constant, keyword, string

LIBRARIES = ("torch", "lightning", "pytorch_lightning", "transformers", "accelerate", "trl")

LIGHTNING_TRAINER = re.compile(r"(lightning|pytorch_lightning)\.(?!fabric)([\w.]+\.)?Trainer")
_ARGUMENTS = ("TrainingArguments", "Seq2SeqTrainingArguments", "SFTConfig", "DPOConfig")
_TRAINER = "transformers.Trainer"
_GPU_WORDS = ("cuda", "gpu", "cuda:0", "current_accelerator", "Accelerator", "Fabric", "nccl")


def lightning_trainers(module: Module, with_unpacking: bool = False) -> list[ast.Call]:
    """Those that train. Only a run can tell what is in `**options`."""
    return [
        call
        for call in (module.calls_named("Trainer") if module.mentions("fit") else [])
        if LIGHTNING_TRAINER.fullmatch(module.callee(call) or "")
        if with_unpacking or not has_unpacking(call)
    ]


def training_arguments(module: Module, with_unpacking: bool = False) -> list[ast.Call]:
    return [
        call
        for call in module.calls_named(*_ARGUMENTS)
        if (module.callee(call) or "").startswith(("transformers.", "trl."))
        if (with_unpacking or not has_unpacking(call)) and not keyword(call, "deepspeed")
    ]


def hugging_face_trainers(program: Program, module: Module) -> list[ast.Call]:
    """Of `Trainer` itself, or of a subclass in the project that keeps its constructor."""

    def is_trainer(call: ast.Call) -> bool:
        found = program.definition(module, call.func)
        if found and isinstance(found.node, ast.ClassDef):
            is_inherited = program.method(found.module, found.node, "__init__") is None
            return is_inherited and _TRAINER in program.library_bases(found.module, found.node)
        return module.callee(call) == _TRAINER

    return [c for c in module.nodes(ast.Call) if keyword(c, "train_dataset") and is_trainer(c)]


def trainer_setting(program: Program, name: str) -> str | None:
    """As a run saw it. None without one, or if that release of transformers has no such option."""
    return program.run.facts.settings.get(name) if program.run else None


def on_gpu(calls: list[ast.Call]) -> list[ast.Call]:
    """Both frameworks take a GPU unless they are told otherwise."""
    return [
        call
        for call in calls
        if string(keyword(call, "accelerator")) not in ("cpu", "mps", "tpu")
        if not is_constant(keyword(call, "use_cpu"), True)
    ]


def may_use_gpu(program: Program, module: Module) -> bool:
    profile = program.profile
    return (
        (profile is not None and profile.environment.device == "cuda")
        or program.mentions(module, *_GPU_WORDS)
        or program.any_related(module, _lets_the_user_choose)
    )


def _lets_the_user_choose(module: Module) -> bool:
    trainers = [*lightning_trainers(module, True), *training_arguments(module, True)]
    return module.mentions("--device") or bool(on_gpu(trainers))


def uses_deepspeed(module: Module) -> bool:
    return module.mentions("deepspeed", "DeepSpeedPlugin")

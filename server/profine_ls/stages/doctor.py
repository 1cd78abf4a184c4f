"""Checks what runs depend on, and says how to put each right.

It uses no network, except to try a chosen host and to ask a chosen LLM provider for its models.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from profine_ls.assist.assistant import only_model
from profine_ls.context import Context
from profine_ls.errors import Cancelled, ProfineError
from profine_ls.llm.connection import Connection
from profine_ls.llm.endpoint import DEFAULTS, endpoint_of
from profine_ls.llm.faults import LlmFault
from profine_ls.measure.launching.machines import preset_names
from profine_ls.records.base import release_of
from profine_ls.records.health import Check, DoctorRecord
from profine_ls.runners.hosts.route import route_to
from profine_ls.runners.hosts.workspace import host_workspace
from profine_ls.runners.interpreter import ask_python, find_interpreter
from profine_ls.settings.hardware import SLURM, SSH, Hardware, find_hardware
from profine_ls.settings.project import RunSettings

_MIN_TORCH = (2, 1)
_LLM_TIMEOUT_S = 20.0
_INSPECT = """
import json, os, platform, shutil, torch
compilers = (os.environ.get("CXX", "g++"), "clang++", "cl")
print(json.dumps({
    "python": platform.python_version(),
    "torch": str(torch.__version__),
    "has_cuda_build": bool(torch.version.cuda or torch.version.hip),
    "gpus": [torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())],
    "compiler": next(filter(None, map(shutil.which, compilers)), None),
}))
"""
_TRY_SLURM = """
import shlex, subprocess, sys
status, said = subprocess.getstatusoutput(
    shlex.join(["srun", "--test-only", *{options!r}, "true"])
)
sys.exit(said.replace("\\n", " ")) if status else print(said.removeprefix("srun: "))
"""
_USE_MODAL = "Without one, scripts run on the CPU, or elsewhere with --hardware."


def doctor(context: Context, overrides: RunSettings) -> DoctorRecord:
    return DoctorRecord(
        checks=[*_machine_checks(context, overrides), _modal(context), llm_check(context)]
    )


def _machine_checks(context: Context, overrides: RunSettings) -> Iterator[Check]:
    try:
        settings = context.settings.overridden_by(overrides)
        context.catalog  # noqa: B018  (Loading raises on a wrong table.)
        presets = [find_hardware(context.project.root, name) for name in preset_names(settings)]
    except ProfineError as error:
        yield Check(name="Settings", status="broken", found=str(error), remedy="Correct that file.")
        return
    if hosts := [preset for preset in presets if preset.runner in (SSH, SLURM)]:
        for preset in hosts:
            yield from _host_checks(context, preset, settings)
        return
    try:
        command = find_interpreter(context.project.root, settings)
    except ProfineError as error:
        remedy = "Runs on Modal need no local torch."
        yield Check(name="Interpreter", status="broken", found=str(error), remedy=remedy)
        return
    yield Check(name="Interpreter", status="ok", found=" ".join(command))
    try:
        yield from _torch_checks(_inspect(command, settings))
    except ProfineError as error:
        yield Check(name="torch", status="broken", found=str(error), remedy="Install torch again.")


def _host_checks(context: Context, preset: Hardware, settings: RunSettings) -> Iterator[Check]:
    """Check a host as a run would meet it. Slurm is only asked what it would do with a job."""
    root, name = context.project.root, "Slurm" if preset.runner == SLURM else "Host"
    route = route_to(root, preset, settings, work_s=0)
    asked = route.allocation
    trial = replace(route, allocation=None) if asked and not asked.job else route
    try:
        with host_workspace(root, trial, settings, context.cancel, context.ui.progress) as there:
            if asked and not asked.job:
                said = there.inspect(_TRY_SLURM.format(options=asked.options), context.cancel)
            found = json.loads(there.inspect(_INSPECT, context.cancel).splitlines()[-1])
    except Cancelled:
        raise
    except ProfineError as error:
        yield Check(name=name, status="broken", found=str(error))
        return
    yield Check(name=name, status="ok", found=route.name if trial is route else said.strip())
    if (folder := there.opened.folder) is None:
        remedy = f"If the script needs data, set `folder` in [{route.table}]."
        yield Check(name="Project", status="absent", found="no copy is there", remedy=remedy)
    else:
        yield Check(name="Project", status="ok", found=folder)
    yield Check(name="Interpreter", status="ok", found=there.opened.python)
    # A login node's GPUs and compiler say nothing about those of the other nodes.
    yield from list(_torch_checks(found))[: None if trial is route else 1]


def _inspect(command: list[str], settings: RunSettings) -> dict[str, Any]:
    # It runs in a folder where no file of the user's can stand in for a library.
    answer = ask_python(command, _INSPECT, env=settings.env, cwd=Path(__file__).parent)
    if answer.returncode:
        last = answer.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ProfineError(f"It could not be imported: {last}")
    found: dict[str, Any] = json.loads(answer.stdout.splitlines()[-1])
    return found


def _torch_checks(found: dict[str, Any]) -> Iterator[Check]:
    versions = f"{found['torch']} on Python {found['python']}"
    if release_of(found["torch"]) < _MIN_TORCH:
        remedy = "Upgrade to torch {}.{} or newer.".format(*_MIN_TORCH)
        yield Check(name="torch", status="broken", found=versions, remedy=remedy)
    else:
        yield Check(name="torch", status="ok", found=versions)
    if found["gpus"]:
        yield Check(name="GPU", status="ok", found=", ".join(found["gpus"]))
    elif found["has_cuda_build"]:
        remedy = f"If there is one, check its driver with nvidia-smi. {_USE_MODAL}"
        yield Check(name="GPU", status="absent", found="torch sees none", remedy=remedy)
    else:
        remedy = f"If there is one, install a CUDA build of torch. {_USE_MODAL}"
        yield Check(
            name="GPU", status="absent", found="this torch is built for CPUs", remedy=remedy
        )
    if found["compiler"]:
        yield Check(name="Compiler", status="ok", found=found["compiler"])
    else:
        remedy = "torch.compile needs one: install g++ or clang, or set CXX."
        yield Check(name="Compiler", status="absent", found="no C++ compiler", remedy=remedy)


def _modal(context: Context) -> Check:
    from profine_ls.runners.cloud.account import SIGN_IN, has_token  # The SDK is slow to import.

    if context.modal_token or has_token():
        return Check(
            name="Modal", status="ok", found="a token is set; `profine sandboxes` tries it"
        )
    return Check(name="Modal", status="absent", found="no token", remedy=SIGN_IN)


def llm_check(context: Context) -> Check:
    if (settings := context.llm) is None:
        remedy = "None is needed. For edits beyond the rules, choose a provider."
        return Check(name="LLM", status="absent", found="no provider is chosen", remedy=remedy)
    try:
        endpoint = replace(endpoint_of(settings), timeout_s=min(settings.timeout, _LLM_TIMEOUT_S))
        models = Connection(endpoint, context.cancel.is_set).models()
        model = settings.model or DEFAULTS[settings.provider].model or only_model(models)
    except LlmFault as fault:
        remedy = "The rules work without it."
        return Check(name="LLM", status="broken", found=fault.message, remedy=remedy)
    # A listing may give a dated or a tagged name, where a request takes the short one too.
    if any(name == model or name.startswith((f"{model}-2", f"{model}:")) for name in models):
        return Check(name="LLM", status="ok", found=f"{model} at {endpoint.url}")
    found = f"{endpoint.url} answers, but does not list {model}"
    remedy = f"Choose a model that it has, such as {models[0]}." if models else "Load a model."
    return Check(name="LLM", status="broken", found=found, remedy=remedy)

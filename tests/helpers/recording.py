"""Records a case's step with the probe's own phases, in a fork that has the libraries loaded.

A whole profile takes seconds, and the rules have hundreds of cases.
"""

import functools
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path
from types import SimpleNamespace

from profine_ls.probe.wire.jobs import ProfilePlan

_PRELOADED = ["torch._dynamo", "pandas", "lightning", "transformers.trainer", __name__]
_TIMEOUT_S = 120


@functools.cache
def _forks():
    context = multiprocessing.get_context("forkserver")
    # The server that forks gets no copy of this process's path.
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    )
    context.set_forkserver_preload([*_PRELOADED, "transformers.models.gpt2.modeling_gpt2"])
    return context


@functools.cache
def record(files, options, arguments=()):
    """Gives the probe's result for `main.py`, and what the script printed or raised."""
    ours, theirs = _forks().Pipe()
    with tempfile.TemporaryDirectory() as folder:
        for path, text in files:
            Path(folder, path).write_text(text)
        plan = ProfilePlan(warmup=1, line_timed=1, observed=6, options=list(options))
        child = _forks().Process(
            target=_run, args=(os.path.realpath(folder), plan, arguments, theirs)
        )
        child.start()
        theirs.close()
        try:
            result = ours.recv() if ours.poll(_TIMEOUT_S) else None
        except EOFError:
            result = None
        child.kill()
        child.join()
        return result, Path(folder, "output.txt").read_text()


def _run(folder, plan, arguments, parent):
    import torch

    from profine_ls.probe.imports import ImportWatcher, ProjectFiles
    from profine_ls.probe.phases.facts import FactPhase
    from profine_ls.probe.phases.modes import ModeTiming
    from profine_ls.probe.phases.timing import WarmUp
    from profine_ls.probe.recorders.profile import ProfileRecorder
    from profine_ls.probe.recorders.steps import StepDetector

    os.chdir(folder)
    output = os.open("output.txt", os.O_WRONLY | os.O_CREAT)
    os.dup2(output, 1), os.dup2(output, 2)
    sys.path.insert(0, folder)
    sys.argv = ["main.py", *arguments]
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    torch.compiler.set_stance(force_backend="eager")

    def ignore(*_):
        pass

    run = SimpleNamespace(
        config=SimpleNamespace(plan=plan, job=SimpleNamespace(timeout_s=_TIMEOUT_S)),
        started=time.perf_counter(),
        preloaded_s=0.0,
        preloaded_bytes=0,
        emit=ignore,
        report_progress=ignore,
        save=lambda _, result: parent.send(result),
        stop=lambda _: os._exit(0),
    )
    files = ProjectFiles(folder, folder)
    for name in os.listdir():
        files.note_read(os.path.join(folder, name))
    recorder = ProfileRecorder(run, files, SimpleNamespace(close=ignore, training_is_near=ignore))
    mode = ModeTiming(recorder, "anomaly_detection")
    recorder.phases = [WarmUp(recorder), mode, FactPhase(recorder, [mode])]
    recorder.install(ImportWatcher())
    StepDetector(recorder, None).install()
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = os.path.join(folder, "main.py")
    try:
        exec(compile(Path(main.__file__).read_text(), main.__file__, "exec"), vars(main))
    except Exception:
        traceback.print_exc()
    sys.stderr.flush()
    recorder.script_ended()

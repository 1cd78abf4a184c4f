"""Turns the way that a run ended into one message."""

import posixpath
import re
import signal
from pathlib import PureWindowsPath

from profine_ls.errors import ProfineError
from profine_ls.probe.wire.events import Ended, HeldBack
from profine_ls.probe.wire.jobs import Job, WholeRunPlan
from profine_ls.probe.wire.stalls import is_stalled
from profine_ls.records import stalls

_FRAME = re.compile(r'^\s+File "(?P<file>[^"]+)", line (?P<line>\d+)')
_RANK_PREFIX = re.compile(r"^\[rank\d+\]: ?", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_READ_STDIN = re.compile(r"EOFError: EOF when reading a line\s*$")
_OUT_OF_MEMORY = re.compile("out of memory|memory runs out|can't allocate memory|ALLOC_FAILED")
_PEER_HAS_GONE = re.compile("(closed|reset) by peer")  # Another rank has failed first.
_MAX_CAUSE_CHARACTERS = 500


class ScriptFailed(ProfineError):
    """The script did not get through its training steps."""

    run = ""  # This names the run that failed.
    timed_out = False

    @property
    def ran_out_of_memory(self) -> bool:
        return bool(_OUT_OF_MEMORY.search(self.message))

    @property
    def lacked_room(self) -> bool:
        """Return whether another run beside it could have caused this."""
        is_crowded = self.ran_out_of_memory or "already in use" in self.message
        return is_crowded and isinstance(self, ScriptCrashed)


class ScriptCrashed(ScriptFailed):
    """The script exited with an error, and the message quotes its output."""


class NoSteps(ScriptFailed):
    """The script exited normally without taking a training step."""


def failure_of(ended: Ended, job: Job) -> ProfineError | None:
    failure = _diagnose(ended, job)
    if isinstance(failure, ScriptFailed):
        failure.run, failure.timed_out = ended.run, ended.outcome == "timeout"
    hints = [ended.hint] if ended.hint else []
    if isinstance(failure, ScriptCrashed) and job.env:
        hints.append(f"It ran with {', '.join(sorted(job.env))} from your settings.")
    if isinstance(failure, ScriptCrashed) and ended.logs:
        hints.append(f"It wrote {ended.logs[0]}, which `profine --keep-run-folder` keeps.")
    if ended.held and ended.refusal is None and isinstance(failure, ScriptFailed):
        hints.append(_held_back(ended.held[-1]))
    if failure is not None and hints:
        failure.message = " ".join([f"{failure.message.rstrip('.')}.", *hints])
    return failure


def _held_back(held: HeldBack) -> str:
    sender = f"{held.file}:{held.line}" if held.file else "a native library or another program"
    return (
        f"Profine held back what {sender} sends to {held.peer}, since this run's model is not the "
        f'real one. If the script needs that, set allow_hosts = ["{held.peer}"] in [tool.profine].'
    )


def _diagnose(ended: Ended, job: Job) -> ProfineError | None:
    output = _RANK_PREFIX.sub("", _COLOUR.sub("", ended.output_tail))
    is_whole = any(isinstance(run.plan, WholeRunPlan) for run in job.runs)
    if ended.refusal is not None:
        return ScriptFailed(ended.refusal.message, *(ended.refusal.place or (job.script, None)))
    if ended.outcome == "timeout" and is_whole:
        message = f"The script did not end within {job.timeout_s:g} s. Raise --timeout."
        return ScriptFailed(message, job.script)
    if ended.outcome == "hung":
        message = f"{stalls.stall(ended.positions)} Every rank waits for another, so it was ended."
        return ScriptFailed(message, ended.positions[0].file, ended.positions[0].line)
    if ended.outcome == "timeout" and is_stalled(ended.positions):
        message = f"{stalls.stall(ended.positions)} It was still there after {job.timeout_s:g} s."
        return ScriptFailed(message, ended.positions[-1].file, ended.positions[-1].line)
    if ended.outcome == "timeout":
        stage = "its steps" if ended.reached == "stepping" else "a first training step"
        message = f"The script did not finish {stage} within {job.timeout_s:g} s. Raise --timeout"
        advice = " or lower --steps." if ended.reached == "stepping" else " if it starts slowly."
        where = f" By then, {stalls.whereabouts(ended.positions)}." if ended.positions else ""
        return ScriptFailed(message + advice + where, job.script)
    if ended.outcome == "cancelled":
        return ProfineError("The run was stopped from outside.", job.script)
    if ended.exit_code:
        return _stopped_by_us(ended, _crash(ended.exit_code, output, job.script))
    if ended.reached == "launch":
        message = (
            "The probe did not start. The interpreter must be Python 3.9 or newer and must see "
            "PYTHONPATH and the temporary folder; -I, -E and -S hide them."
        )
        return ProfineError(message, job.script)
    if ended.reached != "stepping" and not is_whole:
        missing = "imported torch" if ended.reached == "started" else "called optimizer.step()"
        message = f"The script ended without a training step: it never {missing}."
        return NoSteps(
            f"{message} Is this the entry script? If so, name its loop with --step-line.",
            job.script,
        )
    if not any(name.startswith("whole-" if is_whole else "result-") for name in ended.files):
        message = "The script ended abruptly, before its measurements could be saved."
        return ScriptFailed(message, job.script)
    return None


def _stopped_by_us(ended: Ended, crash: ScriptFailed) -> ScriptFailed:
    if ended.guarded is not None:
        message = (
            f"Profine kept a native library or another program from changing {ended.guarded}, "
            "which stopped the script. List its folder in `shared_folders` in [tool.profine] if "
            "it holds data, or in `allow_writes` if even a barely trained model may be saved there."
        )
        return ScriptFailed(message, crash.file, crash.line)
    if _READ_STDIN.search(ended.output_tail):
        message = (
            "The script waits for an answer, and Profine runs it with nobody at the keyboard. "
            "Give it the answer through its arguments, or through `env` in [tool.profine]."
        )
        return ScriptFailed(message, crash.file, crash.line)
    return crash


def _crash(exit_code: int, output: str, script: str) -> ScriptFailed:
    if exit_code < 0:
        names = {int(known): known.name for known in signal.Signals}
        name = names.get(-exit_code, f"signal {-exit_code}")
        hint = ", as happens when memory runs out" if name == "SIGKILL" else ""
        return ScriptFailed(f"The script was killed by {name}{hint}.", script)
    if (found := _last_exception(output)) is not None:
        cause, file, line = found
        return ScriptCrashed(f"The script crashed: {cause[:_MAX_CAUSE_CHARACTERS]}", file, line)
    last = output.strip().rpartition("\n")[2].strip()[:_MAX_CAUSE_CHARACTERS]
    said = f": {last}" if last else "."
    return ScriptCrashed(f"The script exited with status {exit_code}{said}", script)


def _last_exception(output: str) -> tuple[str, str, int] | None:
    """Return the cause, file and line of the last traceback that passes through the project.

    Other tracebacks are skipped, since launchers print their own after it.
    """
    found = None
    place: tuple[str, int] | None = None
    # torch.compile puts the cause on the line after its error.
    for text in output.replace(" raised:\n", " raised ").splitlines():
        if frame := _FRAME.match(text):
            if _is_in_project(frame["file"]):
                place = (posixpath.normpath(frame["file"].replace("\\", "/")), int(frame["line"]))
        elif place is not None and text[:1].strip():
            # After its error, torch.compile quotes the user's frames and gives general advice.
            cause = found[0] if found and text.startswith("Set TORCH") else text.strip()
            if not (found and _PEER_HAS_GONE.search(cause)):
                found = (cause, *place)
            place = None
    return found


def _is_in_project(file: str) -> bool:
    # The supervisor has made the project's paths relative.
    outside = file.startswith(("/", "<")) or PureWindowsPath(file).is_absolute()
    return not outside and "site-packages" not in file

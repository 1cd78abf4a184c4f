import signal
import subprocess
import sys

import pytest

from modal_loopback.state import Status
from support import REPOSITORY, quick_script, wait_until

PROFILE = ("profile", "train.py", "--hardware", "1x_t4", "--steps", 6)
ENDLESS = "import time\nprint('up', flush=True)\ntime.sleep(900)\n"


@pytest.fixture(autouse=True)
def script(project):
    project.write("train.py", ENDLESS)


def jobs_of(modal):
    return [e for sandbox in modal.alive for e in sandbox.running if "run" in e.arguments]


@pytest.mark.parametrize(("token", "problem"), [("", "no Modal token"), ("ak-wrong", "refused")])
def test_a_missing_or_wrong_token(laptop, token, problem):
    laptop.env["MODAL_TOKEN_ID"] = token
    message = laptop.error(*PROFILE)
    assert problem in message
    assert "modal token new" in message


@pytest.mark.parametrize(
    ("settings", "flags", "named"),
    [
        ("", ("--hardware", "9x_h100"), "Choose from: local, 1x_t4"),
        ("pip = ['no-such-package']", (), "The image could not be built"),
        ("secrets = ['wandb']", (), "Secret 'wandb' not found"),
        ("max_upload_mb = 0.00001", (), "over the upload limit"),
        ("confirm_above = 0", (), "Pass --yes"),
        ("", ("--max-cost", "0.0001"), "less than a second"),
    ],
)
def test_a_refusal_rents_nothing(laptop, modal, settings, flags, named):
    laptop.configure(settings)
    assert named in laptop.error(*PROFILE, *flags)
    assert not modal.sandboxes


@pytest.mark.parametrize(
    ("code", "flags", "named"),
    [
        (ENDLESS, ("--timeout", 1), "Raise --timeout"),
        (ENDLESS, ("--max-cost", "0.003"), "spending cap"),
        ("raise RuntimeError('CUDA out of memory.')", (), "a preset with more GPU memory"),
        ("open('data/rows.txt')", (), 'data = ["data"]'),
        ("import absent", (), "`pip` in [tool.profine.modal]"),
    ],
    ids=["timeout", "cap", "GPU memory", "ignored data", "library"],
)
def test_a_failed_run_says_what_to_do_and_leaves_nothing(
    laptop, project, modal, code, flags, named
):
    project.write("train.py", code)
    project.write(".gitignore", "data")
    project.write("data/rows.txt", "")
    assert named in laptop.error(*PROFILE, "--warmstart", *flags)
    assert not modal.alive


@pytest.mark.parametrize(
    ("reasons", "named"),
    [
        (["MEMORY_LIMIT"], "`memory_gib`"),
        (["SPEND_LIMIT"], "spending limit"),
        (["PREEMPTED"] * 2, "twice"),
    ],
)
def test_a_sandbox_that_modal_ends(laptop, modal, reasons, named):
    modal.end_jobs_with = [getattr(Status, f"TERMINATION_REASON_{reason}") for reason in reasons]
    assert named in laptop.error(*PROFILE)
    assert (len(modal.sandboxes), modal.alive) == (len(reasons), [])


@pytest.mark.slow
def test_a_preempted_run_is_tried_once_more(laptop, project, modal):
    project.write("train.py", quick_script())
    modal.end_jobs_with = [Status.TERMINATION_REASON_PREEMPTED]
    assert laptop.record(*PROFILE)["timed_steps"] == 3
    assert (len(modal.sandboxes), modal.alive) == (2, [])


@pytest.mark.parametrize("has_capacity", [False, True], ids=["while queued", "while running"])
def test_no_sandbox_is_left_after_cancel(laptop, modal, has_capacity):
    modal.has_capacity = has_capacity
    process = laptop.start(*PROFILE, "--warmstart")
    if has_capacity:
        wait_until(lambda: jobs_of(modal))
    else:
        assert any("Waiting for a free 1x_t4" in line for line in process.stderr)
        wait_until(lambda: modal.alive)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert (process.returncode, modal.alive) == (130, [])


def test_no_capacity_is_not_called_a_spending_limit(laptop, modal):
    modal.refusal = "Insufficient capacity to create sandbox."
    process = laptop.start(*PROFILE)
    assert "no capacity for this GPU" in process.communicate()[1]


@pytest.mark.parametrize("fault", ["killed", "disconnected"])
def test_an_abandoned_sandbox_ends_by_itself(laptop, modal, fault):
    # The same code, with seconds in place of its minute.
    hurried = (
        "from profine_ls.runners.cloud import machine as m; from profine_ls.cli.main import main\n"
        "m._HEARTBEAT_S, m._LEASE_S, m._IDLE_S = 0.5, 4, 5; main()"
    )
    command = [sys.executable, "-c", hurried, *map(str, PROFILE)]
    with subprocess.Popen(command, env=laptop.env, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: jobs_of(modal))
        if fault == "killed":
            process.kill()
        else:
            modal.is_reachable = False
            assert "connection to Modal was lost" in process.communicate()[1]
    wait_until(lambda: not modal.alive)
    (sandbox,) = modal.sandboxes.values()
    assert sandbox.reason == Status.TERMINATION_REASON_IDLE_TIMEOUT


def test_a_trace_without_kernels_keeps_the_step_time(laptop, project):
    # The probe's record of the device is all that a GPU without CUPTI would change.
    as_gpu = """
        import sys
        run = sys.modules["_profine_probe.run"].Run
        save = run.save
        def saved_as_gpu(self, kind, data):
            vars(data.environment)["device"] = "cuda"
            save(self, kind, data)
        run.save = saved_as_gpu
    """
    project.write("train.py", quick_script(setup=as_gpu))
    record = laptop.record(*PROFILE)
    assert "lacks the GPU's kernels" in record["warnings"][0]
    assert record["step_ms"]["mean"] > 0
    assert record["lines"][0]["device_ms"] is None


def test_the_processes_under_test_are_kept_to_this_machine(laptop):
    # Only the audit event is raised; nothing is sent.
    probe = "import sys; sys.audit('socket.getaddrinfo', 'elsewhere.invalid', 443, 0, 0, 0)"
    result = subprocess.run(
        [sys.executable, "-c", probe], env=laptop.env, cwd=REPOSITORY, capture_output=True
    )
    assert b"do not reach" in result.stderr

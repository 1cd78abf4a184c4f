import psutil
import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from profine_ls.probe.sealing.kernel import may_have_a_gate
from profine_ls.probe.wire.jobs import SLOW_START_S
from support import Starts, quick_script, training_script

HELPER = "import time\n\ndef work():\n    time.sleep(0.03)\n"
SHORT = {"steps": 12, "warmup": 2}


@pytest.mark.slow
async def test_profile_then_benchmark_a_change_in_an_imported_file(editor):
    editor.project.write("helper.py", "raise SystemExit('the saved file ran')")
    editor.project.write("train.py", training_script(imports="import helper", step="helper.work()"))
    await editor.start(window=types.WindowClientCapabilities(work_done_progress=True))
    assert await editor.show("helper.py", HELPER) == []

    result = await editor.execute("profile", "train.py", **SHORT)
    assert result["status"] == "done", result["message"]
    assert "The costliest line is helper.py:4" in editor.client.messages[-1].message
    (reports,) = editor.client.progress_reports.values()
    assert [report.kind for report in (reports[0], reports[1], reports[-1])] == [
        "begin",
        "report",
        "end",
    ]
    await editor.until(lambda: editor.client.diagnostics[editor.uri("helper.py")])
    assert editor.client.diagnostics[editor.uri("helper.py")][0].code == "hot_line"
    assert "of the step" in await editor.hover("helper.py", 4)

    await editor.show("helper.py", HELPER.replace("0.03", "0.002"))
    benchmark = await editor.execute("benchmark", "helper.py", **SHORT)
    assert benchmark["record"]["verdict"] == "faster", benchmark["message"]
    assert result["record"]["run_id"] == benchmark["record"]["baseline_run_id"]


async def test_the_server_answers_during_a_run_and_cancels_it(editor):
    editor.project.copy_example("starved_cnn.py")
    editor.project.write("endless.py", "import time\nprint('started')\ntime.sleep(600)")
    await editor.start(window=types.WindowClientCapabilities(work_done_progress=True))
    running = editor.execute("profile", "endless.py")
    await editor.until(lambda: any("started" in log.message for log in editor.client.log_messages))

    assert (await editor.show("starved_cnn.py"))[0].code == "tensor_from_arrays"
    assert (await editor.actions("starved_cnn.py", 22))[0].title.startswith("Preview")
    assert "Another run" in (await editor.execute("profile", "starved_cnn.py"))["message"]
    assert not running.done()

    (token,) = editor.client.progress_reports
    editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(token))
    assert (await running)["status"] == "cancelled"


@pytest.mark.slow
async def test_a_baseline_that_stays_loaded_is_shown_and_can_be_stopped(editor):
    start = f"import os, time\nprint('start %d' % os.getpid())\ntime.sleep({SLOW_START_S})"
    script = quick_script(imports=start, step="time.sleep(0.2)")
    editor.project.write("train.py", script)
    await editor.start(window=types.WindowClientCapabilities(work_done_progress=True))
    await editor.execute("profile", "train.py", steps=4, warmup=1, detail="timing")
    reports, starts = editor.client.progress_reports, Starts()
    for pause, count in (("0.01", 2), ("0.02", 3)):
        editor.client.log_messages.clear()
        await editor.show("train.py", script.replace("0.2", pause))
        result = await editor.execute("benchmark", "train.py", only="timing", steps=8, warmup=2)
        starts.output("\n".join(log.message for log in editor.client.log_messages))
        assert (result["record"]["speedup"]["low"] > 1, len(starts.pids)) == (True, count)

    def showing():
        return [token for token, shown in reports.items() if shown and shown[-1].kind == "begin"]

    await editor.until(lambda: len(showing()) == 1)
    (token,) = showing()
    assert (reports[token][0].title, len(starts.alive())) == (
        "Profine keeps the baseline loaded",
        2,
    )
    editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(token))
    await editor.until(lambda: not showing())
    assert starts.alive() == []


async def test_failures_are_messages(editor):
    editor.project.write("train.py", "\nraise KeyError('data')")
    await editor.start()
    result = await editor.execute("profile", "train.py")
    assert result["message"] == "train.py:2: The script crashed: KeyError: 'data'"
    (crash,) = editor.client.diagnostics[editor.uri("train.py")]
    assert (crash.code, crash.range.start.line) == ("crash", 1)
    (moved,) = await editor.show("train.py", "\n\nraise KeyError('data')")
    assert (moved.message, moved.range.start.line) == ("The script crashed: KeyError: 'data'", 2)
    assert await editor.show("train.py", "\npass") == []
    assert editor.client.messages[-1].type == types.MessageType.Error
    assert "steps" in (await editor.execute("profile", "train.py", steps=-1))["message"]
    with pytest.raises(JsonRpcInvalidParams):
        params = types.ExecuteCommandParams("profine.server.profile", [])
        await editor.client.workspace_execute_command_async(params)


async def test_an_untrusted_workspace_runs_nothing(editor, project):
    trap = project.write("trap", f"#!/bin/sh\ntouch {project.root / 'sprung'}\n")
    trap.chmod(0o755)
    project.write("pyproject.toml", '[tool.profine]\npython = "./trap"')
    project.copy_example("starved_cnn.py")
    await editor.start({"trusted": False})
    assert (await editor.show("starved_cnn.py"))[0].code == "tensor_from_arrays"

    fix = {"fix": {"rule": "tensor_from_arrays"}, "runs": ["a", "b"], "line": 1, "name": "Blobs"}
    runs = "profile profileModule benchmark optimize benchmarkFix benchmarkRuns explain rewrite"
    for command in runs.split():
        assert "not trusted" in (await editor.execute(command, "starved_cnn.py", **fix))["message"]
    with pytest.raises(JsonRpcInvalidParams, match="not trusted"):
        await editor.execute("doctor", "starved_cnn.py")
    assert (await editor.execute("profile", "starved_cnn.py", trusted=True))["status"] == "failed"
    assert not (project.root / "sprung").exists()

    project.profine("profile", "starved_cnn.py")  # the trap does work
    assert (project.root / "sprung").exists()


async def test_killing_the_server_ends_its_run(editor):
    editor.project.write("endless.py", "import time\nprint('started')\ntime.sleep(600)")
    await editor.start()
    running = editor.execute("profile", "endless.py")
    await editor.until(lambda: any("started" in log.message for log in editor.client.log_messages))
    server = psutil.Process(editor.client._server.pid)
    started = server.children(recursive=True)
    # They are the supervisor, its watchdog and the script, which may be forked from a gate.
    assert len(started) == 3 + may_have_a_gate()
    commands = str([process.cmdline() for process in started])
    assert "supervisor" in commands and "endless.py" in commands
    running.cancel()
    server.kill()
    await editor.until(lambda: editor.client.stopped and not any(map(is_alive, started)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

"""`profine mcp`, driven by the SDK's own client."""

import asyncio
import contextlib
import os

import psutil
import pytest
from mcp import Client, MCPError, StdioServerParameters

from llm_cases import FEATURES, HOT_LINE, LOOP, SCRIPT, VECTORIZED
from modal_loopback.server import TOKEN, serve, variables
from profine_ls.probe.wire.jobs import SLOW_START_S
from repositories import commit
from support import PROFINE, contents_of, quick_script

SLOW_CODE = "import numpy as np\nimport torch\nx = torch.tensor([np.ones(2), np.ones(2)])\n"
TRAIN = {"script": "train.py", "steps": 12}


def agent(project, *flags, env=os.environ, **options):
    command = {"command": str(PROFINE), "args": ["mcp", *flags], "env": dict(env)}
    return Client(StdioServerParameters(**command, cwd=project.root), **options)


async def answer(client, tool, on_progress=None, **arguments):
    result = await client.call_tool(tool, arguments, progress_callback=on_progress)
    while not result.is_error and "still_running" in result.structured_content:
        result = await client.call_tool("wait", {}, progress_callback=on_progress)
    assert not result.is_error, result.content
    assert len(result.content[0].text) < 3000
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def test_an_agent_profiles_edits_and_learns_whether_it_was_right(project):
    script = quick_script(imports="import time", step="time.sleep(0.03)", steps=40)
    project.write("train.py", script)
    heard = []

    async def hear(progress, _total, message):
        heard.append((progress, message))

    async with agent(project) as client:
        assert "Profile the script" in await refusal(client, "benchmark", **TRAIN)
        profile = await answer(client, "profile", hear, **TRAIN)
        assert profile["lines"][0]["source"] == "time.sleep(0.03)"
        assert heard == sorted(set(heard)) and any("Profiling" in text for _, text in heard)

        right = script.replace("time.sleep(0.03)", "pass")
        project.write("train.py", right.replace("rate = 0.01", "rate = 0.02"))
        wrong = await answer(client, "benchmark", **TRAIN)
        assert (wrong["verdict"], wrong["speedup"]) == ("incorrect", None)

        # The baseline is still the profile, and not the wrong edit.
        project.write("train.py", right)
        proof = await answer(client, "benchmark", **TRAIN)
        assert (proof["verdict"], proof["training"]) == ("faster", "same")
        assert proof["baseline"].startswith("the code at the profile of")


async def test_an_agent_gets_the_hot_function_and_has_its_rewrites_judged(project):
    project.write("train.py", SCRIPT)
    project.write("features.py", FEATURES)
    async with agent(project, "--answer-within", "1") as client:
        first = await client.call_tool("profile", TRAIN)
        assert not first.is_error and "still_running" in first.structured_content
        assert (await answer(client, "wait"))["lines"][0]["place"] == HOT_LINE
        assert "No call is waiting" in await refusal(client, "wait")

        hot = (await answer(client, "hot_functions", script="train.py"))["functions"][0]
        assert (hot["name"], hot["callers"]) == ("running_means", ["train.py:6"])
        assert hot["given"][0].startswith("signal: float32 tensor [24000] on cpu, from ")
        project.write("features.py", FEATURES.replace(LOOP, "    return signal[99::100]\n"))
        wrong = await answer(client, "try_rewrite", script="train.py")
        assert wrong["status"] == "different" and "the result differs" in wrong["summary"]
        project.write("features.py", FEATURES.replace(LOOP, VECTORIZED))
        right = await answer(client, "try_rewrite", script="train.py")
        assert (right["status"], right["gain"] > 2) == ("same", True)


@pytest.mark.slow
async def test_a_slow_starter_stays_loaded_between_benchmarks(project):
    start = f"import time\ntime.sleep({SLOW_START_S})"
    script = quick_script(imports=start, step="time.sleep(0.2)")
    project.write("train.py", script)
    commit(project.root)
    heard = []

    async def hear(_progress, _total, message):
        heard.append(message)

    earlier = set(psutil.Process().children())
    async with agent(project) as client:
        (server,) = set(psutil.Process().children()) - earlier
        for pause in ("0.01", "0.02"):
            heard.clear()
            project.write("train.py", script.replace("0.2", pause))
            proof = await answer(client, "benchmark", hear, base="HEAD", steps=8, script="train.py")
            assert (proof["verdict"], "stays loaded" in proof["notes"][-1]) == ("faster", True)
        assert [message for message in heard if "the original" in message] == []
        await client.call_tool("unload", {})
        assert server.children() == []


@contextlib.asynccontextmanager
async def long_call(project, **options):
    """Of a script that has started a process of its own."""
    starts = "import subprocess, time\nsubprocess.Popen(['sleep', '300'])\ntime.sleep(300)\n"
    project.write("train.py", starts)
    earlier = set(psutil.Process().children())
    async with agent(project, **options) as client:
        (server,) = set(psutil.Process().children()) - earlier
        call = asyncio.create_task(client.call_tool("profile", TRAIN))
        while "sleep" not in names_below(server):
            assert not call.done(), call.result()
            await asyncio.sleep(0.1)
        started = server.children(recursive=True)
        yield client, server, call
        assert [process for process in started if process.is_running()] == []


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_cancelling_leaves_no_process(project, mode):
    async with long_call(project, mode=mode) as (client, server, call):
        call.cancel()
        assert (await answer(client, "check"))["count"] == 0  # it waits for its turn
        assert server.children() == []


async def test_a_signal_ends_the_server_and_its_run(project):
    async with long_call(project) as (_, server, call):
        server.terminate()
        with pytest.raises(MCPError, match="closed"):
            await asyncio.wait_for(call, 60)


def names_below(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return [child.name() for child in process.children(recursive=True)]
    return []


async def test_it_keeps_to_the_project_and_to_what_the_user_allowed(project, tmp_path):
    project.write("train.py", SLOW_CODE)
    project.write("pyproject.toml", '[tool.profine]\nhardware = "1x_a100"\n')
    (outside := tmp_path / "outside.py").write_text(SLOW_CODE)
    (project.root / "link.py").symlink_to(outside)
    commit(project.root)
    untouched = contents_of(project.root)
    with serve(tmp_path.resolve() / "modal") as modal:
        async with agent(project, env={**os.environ, **variables(modal), **TOKEN}) as client:
            tools = [tool.name for tool in (await client.list_tools()).tools]
            running = ["profile", "hot_functions", "try_rewrite", "benchmark", "optimize"]
            assert tools == ["check", *running, "wait", "unload"]
            findings = (await answer(client, "check"))["findings"]
            assert [finding["place"] for finding in findings] == ["train.py:3"]
            for path in ("../outside.py", str(outside), "link.py"):
                assert "outside the project" in await refusal(client, "check", paths=[path])
                assert "outside the project" in await refusal(client, "profile", script=path)
            assert "--allow-apply" in await refusal(client, "check", fix=True)
            assert "--allow-apply" in await refusal(client, "optimize", apply=True, **TRAIN)
            for tool in running:
                assert "--allow-spending" in await refusal(client, tool, **TRAIN)
            local = {**TRAIN, "hardware": "local"}
            assert "no revision 'mian'" in await refusal(client, "benchmark", base="mian", **local)
        assert not modal.sandboxes
    assert contents_of(project.root) == untouched

    async with agent(project, "--allow-apply") as client:
        assert (await answer(client, "check", fix=True))["fixed"] == 1
    assert "np.array" in project.read("train.py") and outside.read_text() == SLOW_CODE


async def test_all_calls_share_the_allowance_for_gpus(project, tmp_path):
    project.write("train.py", quick_script(steps=40))
    with serve(tmp_path.resolve() / "modal") as modal:
        env = {**os.environ, **variables(modal), **TOKEN}
        async with agent(project, "--allow-spending", "0.5", env=env) as client:
            first = await answer(client, "profile", hardware="1x_h100", **TRAIN)
            assert any("$0.50" in note for note in first["notes"])
            project.write("train.py", "raise SystemExit(3)\n")
            await refusal(client, "profile", hardware="1x_h100", **TRAIN)
        earlier, later = (sandbox.definition.timeout_secs for sandbox in modal.sandboxes.values())
        assert later < earlier


@pytest.mark.slow
async def test_optimize_returns_a_patch_and_applies_it_only_if_asked(project):
    project.copy_example("starved_cnn.py")
    project.write("pyproject.toml", '[tool.profine]\nselect = ["tensor_from_arrays"]\n')
    original, search = project.read("starved_cnn.py"), {"script": "starved_cnn.py", "steps": 24}
    async with agent(project, "--allow-apply") as client:
        found = await answer(client, "optimize", **search)
        assert "np.array" in found["diff"] and project.read(found["patch"]) == found["diff"]
        assert project.read("starved_cnn.py") == original
        assert (await answer(client, "optimize", apply=True, **search))["applied"]
    assert "np.array(planes)" in project.read("starved_cnn.py")

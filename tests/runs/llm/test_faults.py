"""Each fault gets a clear message, and the rules' results still arrive."""

import json
import logging
import threading
from dataclasses import replace

import pytest

from llm_cases import FEATURES, HOT_LINE, SCRIPT
from llm_loopback import KEYS, Loopback, Raw, Silence, Text, error
from profine_ls.errors import Cancelled
from profine_ls.settings.llm import llm_settings
from profine_ls.stages import doctor
from profine_ls.stages.read import read

TOO_LONG = error(400, "prompt is too long: 250000 tokens > 200000 maximum")
OVER_THE_CONTEXT = error(400, "This model's maximum context length is 4096 tokens.")
READING = {"summary": "It loops in Python.", "notes": []}

FAULTS = {
    "rate limit": ([error(429, "Slow down")] * 3, "limiting the rate or the quota"),
    "overload": ([error(529, "Overloaded")] * 3, "try again later (HTTP 529: Overloaded)"),
    "unknown model": ([error(404, "No such model")], "knows no such model"),
    "refusal": ([Text("I cannot help.", "refused")], "the model refused"),
    "unknown ending": ([Text('{"summary": "It"}', "unknown")], "before its answer was complete"),
    "truncation": ([Text('{"summary": "It', "truncated")], "cut off at 16,000 tokens"),
    "invalid JSON": ([Text("Sure! Here you are.")], "not the JSON that was asked for"),
    "wrong shape": ([{"summary": 3}], "not the JSON that was asked for (summary: "),
    "oversized": ([TOO_LONG, OVER_THE_CONTEXT, TOO_LONG], "larger than the model's context"),
    "a web page": ([Raw(200, "<html>Sign in</html>")], "does not answer as this provider's API"),
    "another API": ([Raw(200, {"choices": []})], "does not answer as this provider's API"),
}


def fault_in(project, *flags):
    measured = project.record("interpret")
    result = project.profine("interpret", "--json", *flags)
    report = json.loads(result.out)
    assert {**report, "llm": None} == measured
    (fault,) = report["llm"]["faults"]
    assert (result.code, fault in result.err) == (0, True)
    return fault


@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_reply(profiled, server, provider, name):
    replies, message = FAULTS[name]
    server.will_say(*replies)
    assert message in fault_in(profiled, *provider)
    assert server.script == []
    server.will_say(READING)
    assert profiled.record("interpret", *provider)["llm_explanation"] == READING


def test_a_missing_key(profiled, server, provider, monkeypatch):
    variable = f"{provider[1].upper()}_API_KEY"
    monkeypatch.delenv(variable)
    assert f"set {variable}" in fault_in(profiled, *provider)
    assert server.requests == []


def test_no_key_reaches_a_log_or_a_record(profiled, server, provider, caplog):
    caplog.set_level(logging.DEBUG)
    key, wrong = KEYS[provider[1]], "a-mistyped-key"
    profiled.write("features.py", f"{FEATURES}# {key}\n")
    server.will_say(error(403, f"{key} is suspended"), {"summary": f"I saw {key}", "notes": []})
    flags = [("--api-key", wrong), ("--api-key", f"{wrong}\né"), (), ()]
    results = [profiled.profine("interpret", "--line", HOT_LINE, *provider, *f) for f in flags]
    messages = ["did not accept the API key", "characters that no key has", "<masked> is suspended"]
    assert all(message in result.err for message, result in zip(messages, results, strict=False))
    assert "I saw <masked>" in results[-1].out
    stored = [path.read_text() for path in profiled.root.glob("profine_output/*/*.json")]
    everything = repr([results, stored, caplog.text, server.prompts[-1]])
    assert key not in everything
    assert wrong not in everything
    assert wrong not in repr(llm_settings(provider="openai", api_key=wrong))


def test_a_timeout_hangs_up(profiled, server, provider):
    server.will_say(silence := Silence())
    assert "no answer within 1 s" in fault_in(profiled, *provider, "--llm", "timeout=1")
    assert silence.hung_up.wait(30)


def test_cancelling_hangs_up(profiled, server, provider):
    cancel = threading.Event()
    server.will_say(silence := Silence(cancel.set))
    context = replace(profiled.context, cancel=cancel, llm=llm_settings(provider=provider[1]))
    with pytest.raises(Cancelled):
        read(context, "train.py")
    assert silence.hung_up.wait(30)


def test_a_server_that_is_gone(profiled, provider):
    gone = Loopback()
    gone.shutdown()
    gone.socket.shutdown(2)  # the port stays ours, and refuses connections
    assert "could not be reached" in fault_in(profiled, *provider, "--base-url", gone.url)
    gone.server_close()


def test_a_passing_rate_limit_is_waited_out(profiled, server, provider):
    server.will_say(error(429, "Slow down"), READING)
    assert profiled.record("interpret", *provider)["llm_explanation"] == READING


def test_a_small_context_gets_less_code_but_keeps_the_hot_line(profiled, server, provider):
    profiled.write("features.py", FEATURES + "".join(f"limit_{n} = {n}\n" for n in range(300)))
    server.will_say(TOO_LONG, READING)
    record = profiled.record("interpret", "--line", HOT_LINE, *provider)
    first, second = server.prompts
    assert len(second) < 0.8 * len(first)
    assert "7|        means.append(" in second
    assert (record["llm_explanation"], record["llm"]["faults"]) == (READING, [])


def test_every_stage_goes_on_without_the_llm(profiled, server, provider):
    profiled.write("train.py", f"import gc\n{SCRIPT}    gc.collect()\n")
    flags = (*provider, "--api-key", "a-mistyped-key")
    assert len(profiled.record("read", "train.py", *flags)["training_loops"]) == 1
    assert "gc_in_step" in [s["rule"] for s in profiled.record("suggest", *flags)["suggestions"]]
    chosen = ("--optimization", HOT_LINE, "--optimization", "gc_in_step")
    manifest = profiled.record("edit", "train.py", *chosen, "--optimization", "train.py:8", *flags)
    assert [edit["rule"] for edit in manifest["applied"]] == ["gc_in_step"]
    assert all("did not accept the API key" in edit["reason"] for edit in manifest["skipped"])
    assert len(manifest["llm"]["faults"]) == 1
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("settings", "status", "found"),
    [
        ({"provider": "openai", "model": "tiny"}, "ok", "tiny at"),
        ({"provider": "anthropic", "model": "tiny"}, "ok", "tiny at"),
        ({"provider": "local"}, "ok", "tiny at"),
        ({"provider": "openai"}, "broken", "does not list gpt-"),
        ({"provider": "anthropic", "api_key": "wrong"}, "broken", "did not accept the API key"),
        ({}, "absent", "no provider"),
    ],
)
def test_the_doctor_sends_no_code(profiled, server, settings, status, found):
    context = replace(profiled.context, llm=llm_settings(**settings))
    check = doctor.llm_check(context)
    assert (check.status, found in check.found) == (status, True)
    assert [request.body for request in server.requests] == [None] * bool(settings)

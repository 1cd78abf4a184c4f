"""A coding agent answers in place of a provider, through a command that the user names."""

import json
import shlex
import sys

import psutil
import pytest

from llm_cases import HOT_LINE, RIGHT, VECTORIZED


def asked_through(project, program, *flags):
    agent = project.write("../agent.py", program)
    command = shlex.join([sys.executable, str(agent)])
    given = ("--provider", "command", "--agent-command", command, *flags)
    return project.record("edit", "train.py", "--optimization", HOT_LINE, *given)


def test_it_gets_the_request_in_an_empty_folder_and_may_talk_around_its_answer(profiled):
    reply = f"Here it is, with {{braces}}:\n```json\n{json.dumps(RIGHT)}\n```\nDone."
    program = f"""
        import os, sys
        request = sys.stdin.read()
        assert os.listdir() == [] and "def running_means" in request and '"candidates"' in request
        print({reply!r})
    """
    record = asked_through(profiled, program)
    assert f"+{VECTORIZED}" in record["diff"] and record["llm"]["provider"] == "command"


def test_its_failure_is_told(profiled):
    record = asked_through(profiled, "raise SystemExit('Please log in.')")
    assert "ended with status 1: Please log in" in record["skipped"][0]["reason"]


def test_one_that_hangs_is_ended_with_what_it_started(profiled):
    program = "import subprocess; subprocess.run(['sleep', '317'])"
    record = asked_through(profiled, program, "--llm", "timeout=1")
    assert "gave no answer within 1 s" in record["skipped"][0]["reason"]
    running = psutil.process_iter(["cmdline"])
    assert [each for each in running if each.info["cmdline"] == ["sleep", "317"]] == []


@pytest.mark.parametrize(
    ("command", "cause"),
    [("", "is missing"), ("no-such-agent -p", "no program"), ("a '", "be read")],
)
def test_a_bad_command_gets_its_cause(profiled, command, cause):
    given = ("--provider", "command", "--agent-command", command)
    record = profiled.record("edit", "train.py", "--optimization", HOT_LINE, *given)
    assert cause in record["skipped"][0]["reason"]

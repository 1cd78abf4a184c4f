"""A real model behind llama.cpp, or any server like it. Set PROFINE_TEST_LLM_URL to run this."""

import os

import pytest

from llm_cases import HOT_LINE, NO_RULES
from support import FEW_STEPS, contents_of

URL = os.environ.get("PROFINE_TEST_LLM_URL")
# A small model's replies may ramble until they are cut off. Any other fault is Profine's.
TOLERATED = ("the reply was cut off",)

LIMITS = ("--llm", "reply_tokens=600", "--llm", "timeout=600")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(not URL, reason="PROFINE_TEST_LLM_URL names no server"),
]


def asking(project, *arguments):
    flags = ("--provider", "local", "--base-url", URL, *LIMITS)
    record = project.record(*flags, *arguments)
    use = record["llm"]
    assert all(fault.startswith(TOLERATED) for fault in use["faults"])
    assert use["input_tokens"] > 0 < use["output_tokens"]
    return record


def test_whatever_it_says_the_measurements_stand(profiled):
    def exists(place):
        return 0 < place["line"] <= profiled.read(place["file"]).count("\n")

    assert all(map(exists, asking(profiled, "read", "train.py")["llm_parts"]))
    measured, explained = profiled.record("interpret"), asking(profiled, "interpret")
    assert {**explained, "llm": None, "llm_explanation": None} == measured
    assert all(map(exists, (explained["llm_explanation"] or {}).get("notes", [])))
    reports = profiled.record("suggest"), asking(profiled, "suggest")
    before, after = ({s["rule"]: s["share"] for s in r["suggestions"]} for r in reports)
    assert before == after != {}


@pytest.mark.parametrize("only", [(), ("--line", HOT_LINE)])
def test_whatever_it_writes_is_verified_or_refused(profiled, only):
    profiled.write("pyproject.toml", NO_RULES)
    before = contents_of(profiled.root)
    record = asking(profiled, "optimize", "train.py", "--run-unseen", *only, *FEW_STEPS)
    assert contents_of(profiled.root) == before
    if record["accepted"]:
        proof = record["benchmark"]
        assert (proof["verdict"], proof["equivalence"]["status"]) == ("faster", "same")
    else:
        assert (record["diff"], record["benchmark"]) == ("", None)
        assert record["rejected"][0]["rule"] == f"llm:{HOT_LINE}"
        assert record["rejected"][0]["reason"]

"""Traces of the examples at --size=full on an NVIDIA H200, against independently known figures."""

import gzip
import json

import pytest

from support import TRACES, top_line


def about(value):
    return pytest.approx(value, rel=0.02)


def imported(project, name):
    record = project.record("import-trace", TRACES / f"{name}.json.gz")
    return record, {(line["file"], line["line"]): line for line in record["lines"]}


@pytest.mark.parametrize(
    ("name", "device_ms", "kernels"),
    [
        ("misplaced_blame", 18.39, 21),
        ("char_lm", 29.55, 307),
        ("starved_cnn", 2.07, 81),
        ("char_lm.compiled", 23.60, 246),
        ("char_lm.plain", 29.55, 307),
    ],
)
def test_device_time_and_kernel_count(project, name, device_ms, kernels):
    record, lines = imported(project, name)
    assert record["device"]["device_ms"] == about(device_ms)
    assert record["device"]["kernels"] == kernels
    assert sum(line["device_ms"] for line in lines.values()) == about(device_ms)
    shares = [line["share"] for line in record["lines"]]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) + record["unattributed_share"] == pytest.approx(1)
    assert record["unattributed_share"] < 0.02
    assert record["step_timing"] == "traced"
    assert record["environment"]["device_name"] == "NVIDIA H200"


def test_the_line_that_launches_is_blamed_and_not_the_line_that_waits(project):
    record, lines = imported(project, "misplaced_blame")
    launcher, waiter = lines["misplaced_blame.py", 18], lines["misplaced_blame.py", 24]
    assert top_line(record) == ("misplaced_blame.py", 18)
    assert launcher["device_ms"] == about(17.95)
    assert launcher["backward_ms"] == about(8.83)
    assert waiter["device_ms"] < 0.01
    assert waiter["wait_ms"] > 9 * waiter["cost_ms"]


def test_costs_reach_lines_in_other_files(project):
    _, lines = imported(project, "char_lm")
    for line, device_ms in {41: 6.14, 42: 5.27, 21: 4.71, 23: 3.23}.items():
        assert lines["model.py", line]["device_ms"] == about(device_ms)
    idlest = sorted(lines, key=lambda place: -lines[place]["idle_ms"])
    assert idlest[:2] == [("train.py", 56), ("train.py", 26)]


def test_a_starved_device_is_the_input_lines_cost(project):
    record, lines = imported(project, "starved_cnn")
    assert record["device"]["idle_ms"] == about(341)
    assert lines["starved_cnn.py", 22]["idle_ms"] == about(309)
    assert project.record("interpret")["bound"] == "input"


def test_compiled_work_lands_on_the_forward_line(project):
    record, lines = imported(project, "char_lm.compiled")
    assert lines["model.py", 54]["device_ms"] / record["device"]["device_ms"] == about(0.987)


def test_a_trace_without_line_marks_gives_the_projects_functions(project):
    project.copy_example("char_lm")
    record, _ = imported(project, "char_lm.plain")
    assert record["granularity"] == "function"
    assert top_line(record) == ("model.py", 19)
    assert {line["file"] for line in record["lines"]} == {"model.py", "train.py"}


def test_the_terminal_calls_the_step_time_traced(project):
    assert "A traced step takes" in project.profine("import-trace", TRACES / "char_lm.json.gz").out


def test_suggestions_are_ranked_by_what_their_lines_cost(project):
    project.copy_example("char_lm")
    _, lines = imported(project, "char_lm")
    suggestions = project.record("suggest")["suggestions"]
    rules = [found["rule"] for found in suggestions]
    on_lines = ["sdpa", "empty_cache_in_step", "create_on_device"]
    assert rules == on_lines
    attention = sum(lines["model.py", line]["cost_ms"] for line in range(23, 27))
    assert suggestions[0]["cost_ms"] == pytest.approx(attention)


def test_an_uncompressed_trace_reads_the_same(project):
    plain = project.write("trace.json", gzip.decompress((TRACES / "char_lm.json.gz").read_bytes()))
    assert (
        project.record("import-trace", plain)["lines"] == imported(project, "char_lm")[0]["lines"]
    )


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ((TRACES / "char_lm.json.gz").read_bytes()[:5000], "cut short"),
        (b'{"traceEvents": [{"ph": "X", "name": "a", "ts": 1}', "cut short"),
        (b"", "cut short"),
        (b"\x89PNG\x00\xff", "not JSON"),
        (b'{"name": "package"}', "no operators"),
        (b"[1, 2]", "not those of a Chrome trace"),
    ],
    ids=["gzip", "truncated", "empty", "binary", "foreign", "numbers"],
)
def test_bad_traces_are_refused(project, contents, cause):
    assert cause in project.error("import-trace", project.write("trace", contents))


def test_a_trace_cannot_pull_in_files_from_outside_the_project(project):
    (project.root.parent / "secret.py").write_text("key = 1\n")
    event = {"ph": "X", "cat": "cpu_op", "name": "line::../secret.py:1", "ts": 0, "dur": 9}
    record = project.record("import-trace", project.write("trace", json.dumps([event])))
    assert record["script"] is None
    assert not list((project.root / "profine_output").rglob("secret.py"))

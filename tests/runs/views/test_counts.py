"""Counts against the profilers that people use today, on the same script."""

import json
import pstats
import subprocess
import sys
import venv

import line_profiler
import pytest

PLAIN = """
import contextlib

@profile
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)

@profile
def evens(limit):
    n = 0
    while n < limit:
        if n % 2:
            n += 1
            continue
        yield n
        n += 1

def unmarked(x):
    return x + 1

class Table:
    @profile
    def fill(self, rows):
        total = sum(
            unmarked(n)
            for n in evens(rows)
        )
        squares = [n * n for n in range(rows)]
        for n in sorted(squares, key=lambda n: -n):
            try:
                with contextlib.suppress(KeyError):
                    total += {0: 1}[n % 2] // (n % 3)
            except ZeroDivisionError:
                total -= 1  # <script>alert(1)</script> [bold]
        return total

@profile
def never():
    return 0

@profile
def main():
    for rows in (7, 30):
        Table().fill(rows)
    fib(9)

main()
"""

LIGHTNING = """
import json, sys
import lightning, torch
from lightning.pytorch.profilers import SimpleProfiler

class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        with torch.profiler.record_function("my range"):
            return self.layer(batch).square().mean()

    def validation_step(self, batch):
        return self.layer(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)

def loader(rows):
    return torch.utils.data.DataLoader(torch.randn(rows, 4), batch_size=2)

trainer = lightning.Trainer(
    accelerator="cpu", max_epochs=2, accumulate_grad_batches=2, logger=False,
    enable_progress_bar=False, profiler=sys.argv[1],
)
trainer.fit(Task(), loader(int(sys.argv[2])), loader(6))
if isinstance(trainer.profiler, SimpleProfiler):
    durations = trainer.profiler.recorded_durations
    print("COUNTS", json.dumps({name: len(times) for name, times in durations.items()}))
"""


def rows_of(view):
    return [row for table in view["tables"] for row in table["rows"]]


def kernprof(project, *flags):
    command = [sys.executable, "-m", "kernprof", *flags, "-o", "theirs", "plain.py"]
    subprocess.run(command, cwd=project.root, check=True, capture_output=True)
    return str(project.root / "theirs")


@pytest.fixture
def plain(project):
    project.write("plain.py", PLAIN)
    return project.record("profile", "plain.py")


def test_hits_equal_line_profilers_and_marks_narrow_the_listing(project, plain):
    assert (plain["whole_run"], plain["timed_steps"]) == (True, 1)
    assert "No training step was seen" in plain["warnings"][0]
    view = project.record("report", "--view", "lines")
    timings = line_profiler.load_stats(kernprof(project, "-l")).timings
    theirs = {line: hits for rows in timings.values() for line, hits, _ in rows}
    assert len(theirs) > 20
    assert {row["line"]: row["hits"] for row in rows_of(view) if row["hits"]} == theirs

    notes = {table["title"].split()[0]: table["note"] for table in view["tables"]}
    assert notes.keys() == {"main", "Table.fill", "evens", "fib", "never"}
    assert notes["never"] == "did not run"
    for table in view["tables"][:-1]:
        assert sum(row["share"] or 0 for row in table["rows"]) == pytest.approx(1)
    times = {row["source"].strip(): row["ms"] for row in rows_of(view)}
    (fill,) = (table for table in view["tables"] if table["title"].startswith("Table.fill"))
    assert times["Table().fill(rows)"] >= sum(row["ms"] or 0 for row in fill["rows"])
    assert "alert(1)</script> [bold]" in project.read("profine_output/report/lines.txt")

    everything = project.record("report", "--view", "lines", "--match", "")
    assert {"unmarked", "<module>"} <= {table["title"].split()[0] for table in everything["tables"]}
    assert "[bold]" in project.profine("report", "--view", "lines").out
    page = project.read(project.record("report")["html"])
    assert "&lt;script&gt;alert" in page and "<script" not in page


def test_calls_equal_cprofiles_and_export_as_pstats(project):
    project.write("plain.py", PLAIN.replace("@profile\n", "\n"))
    project.record("profile", "plain.py")
    subprocess.run([sys.executable, "-m", "cProfile", "-o", "theirs", "plain.py"], check=True)
    (exported,) = project.record("report", "--export", "all")["files"]

    def own(path):
        return {
            key: (found[:2], {by: edge[:2] for by, edge in found[4].items() if by[0] == key[0]})
            for key, found in pstats.Stats(path).stats.items()
            if key[0] == "plain.py"
        }

    assert own(exported) == own("theirs")
    rows = project.record("report", "--view", "functions", "--sort", "calls")["tables"][0]["rows"]
    assert (rows[0]["name"], rows[0]["calls"]) == ("fib", 109)
    assert all(row["own_ms"] <= row["cumulative_ms"] + 1e-6 for row in rows)
    assert "no trace of a whole run" in project.error("report", "--view", "operators")
    assert "no trace to export" in project.error("report", "--export", "trace")
    assert "Sort by total, own" in project.error("report", "--view", "functions", "--sort", "flops")


def test_plain_python_needs_no_torch(project, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    project.write("plain.py", PLAIN)
    record = project.record("profile", "plain.py", "--python", tmp_path / "bare", "--detail=lines")
    assert record["environment"]["torch"] is None
    assert record["lines"]
    assert "needs --detail full" in project.error("report", "--view", "functions")


def test_a_whole_run_that_fails_or_never_ends(project):
    project.write("plain.py", "import time\ntime.sleep(600)")
    assert "did not end within 1 s" in project.error(
        "profile", "plain.py", "--whole-run", "--timeout=1"
    )
    project.write("plain.py", "import os\nos._exit(0)")
    assert "ended abruptly" in project.error("profile", "plain.py")


@pytest.mark.slow
def test_actions_equal_those_of_lightnings_simple_profiler(project):
    project.write("train.py", LIGHTNING)
    flags = ("--whole-run", "--detail", "lines", "-v", "--", "simple", 20)
    output = project.profine("profile", "train.py", *flags).err
    theirs = json.loads(output.partition("COUNTS ")[2].partition("\n")[0])
    hooks, ranges = sorted(
        project.record("report", "--view", "actions")["tables"], key=lambda table: table["title"]
    )
    assert theirs["[Strategy]SingleDeviceStrategy.training_step"] == 20
    assert {row["name"]: row["count"] for row in hooks["rows"]} == theirs
    assert {row["name"]: row["count"] for row in ranges["rows"]}["my range"] == 20


@pytest.mark.parametrize(
    ("profiler", "name"),
    [("pytorch", "PyTorchProfiler"), ("advanced", "Advanced")],
)
@pytest.mark.slow
def test_hooks_are_counted_by_the_step_beside_a_lightning_profiler(project, profiler, name):
    project.write("train.py", LIGHTNING)
    record = project.record("profile", "train.py", "--steps", 8, "--", profiler, 2000)
    assert name in record["warnings"][0]
    assert record["phases_ms"]["backward"] > 0
    counts = {
        row["name"]: row["count"] for row in rows_of(project.record("report", "--view=actions"))
    }
    steps = counts["[LightningModule]Task.optimizer_step"]
    assert counts["my range"] == counts["[Strategy]SingleDeviceStrategy.backward"] == 2 * steps
    calls = {
        row["name"]: row["calls"]
        for row in project.record("report", "--view=functions")["tables"][0]["rows"]
    }
    assert calls["training_step"] % 2 == 0

"""Views, exports and levels of detail for a script that trains."""

import csv
import json

import pytest

from profine_ls.report import html
from profine_ls.store import reporting
from profine_ls.store.measurements import latest_measurements
from support import FEW_STEPS, TRACES, quick_script, top_line

OWN_PROFILER = """
import time
import torch
from line_profiler import profile
from torch import profiler

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.wide = torch.nn.Linear(32, 64, bias=False)
        self.narrow = torch.nn.Linear(64, 2, bias=False)

    def forward(self, x):
        return self.narrow(self.wide(x))

@profile
def train_step(model):
    for _ in range(3):
        x = torch.randn(8, 32)  # thrice
    with profiler.record_function("pause"):
        time.sleep(0.02)  # slow
    model(x).sum().backward()  # ends the step

def ready(own):
    own.export_chrome_trace("own.json")
    print(own.key_averages().table(), "ready")

model = Net()
schedule = profiler.schedule(wait=0, warmup=1, active=1)
with profiler.profile(schedule=schedule, on_trace_ready=ready, with_stack=True) as own:
    while True:
        train_step(model)
        own.step()
"""


def by_name(view, *keys):
    rows = [row for table in view["tables"] for row in table["rows"]]
    return {row["name"]: tuple(row[key] for key in keys) for row in rows}


def test_every_view_and_export_of_a_script_that_has_its_own_profiler(project):
    project.write("train.py", OWN_PROFILER)
    record = project.record("profile", "train.py", *FEW_STEPS, "--wait", 3, "--trace-steps", 4)
    assert top_line(record) == project.place_of("train.py", "# slow")
    assert (record["warmup_steps"], record["timed_steps"]) == (5, 6)
    assert record["warnings"] == ["The script's use of torch.profiler was switched off."]

    def view(name, *flags):
        return project.record("report", "--view", name, *flags)

    (listing,) = view("lines")["tables"]
    rows = {row["source"].rpartition("# ")[2]: row for row in listing["rows"]}
    assert rows["thrice"]["hits"] == 3 * rows["slow"]["hits"]
    assert rows["slow"]["per_hit_ms"] >= 20
    everything = view("lines", "--match", "<module>")["tables"][0]["rows"]
    (caller,) = (row for row in everything if row["source"].strip() == "train_step(model)")
    assert caller["ms"] >= rows["slow"]["ms"]  # although the step ends inside the call

    actions = by_name(view("actions"), "count", "mean_ms")
    assert actions["forward"][0] == 6
    assert actions["pause"][1] >= 20
    assert not any(name.startswith("ProfilerStep") for name in actions)
    calls = by_name(view("functions", "--match", "train.py"), "calls")
    assert calls["train_step"] == calls["forward"]

    steps = record["traced_steps"]
    wide, narrow = 2 * 8 * 32 * 64, 2 * 8 * 64 * 2
    operators = by_name(view("operators", "--limit", 0), "calls", "flops", "allocated_bytes")
    assert operators["aten::mm"][:2] == (5 * steps, (2 * wide + 3 * narrow) * steps)
    assert operators["aten::randn"] == (3 * steps, 0, 3 * 8 * 32 * 4 * steps)
    modules = by_name(view("operators", "--group-by", "module"), "flops")
    assert modules["Net.wide"] == (2 * wide * steps,)
    assert modules["Net.narrow"] == (3 * narrow * steps,)
    (shapes,) = view("operators", "--group-by=shape", "--sort=flops", "--limit=2")["tables"]
    assert [row["flops"] for row in shapes["rows"]] == [wide * steps] * 2
    assert shapes["left_out"] > 10 and shapes["rows"][0]["shapes"].startswith("[")

    files = {
        path.rpartition("/")[2]: path for path in project.record("report", "--export=all")["files"]
    }
    assert files.keys() == {"trace.json", "memory.csv", "summary.txt", "functions.pstats"}
    names = {
        event["name"] for event in json.loads(project.read(files["trace.json"]))["traceEvents"]
    }
    assert {"module::Net.wide", "aten::mm", "step::4"} <= names
    events = list(csv.DictReader(project.read(files["memory.csv"]).splitlines()))
    assert sum(int(event["change_bytes"]) for event in events) == int(events[-1]["held_bytes"])
    thrice = str(project.place_of("train.py", "# thrice")[1])
    assert ("1024", thrice) in {(event["change_bytes"], event["line"]) for event in events}
    assert "aten::mm" in project.read(files["summary.txt"])

    store = project.context.store
    page = html.render(reporting.report_of(store, record["run_id"]), lambda f, n: f"open:{f}:{n}")
    assert all(text in page for text in ("By module", "pause", f'"open:train.py:{thrice}"'))
    assert "no rank 1" in project.error("report", "--view", "lines", "--rank", 1)
    assert record["run_id"] in project.error("report", "--run", "../nothing")

    # A later run without line costs must not pass for one in which every line is free.
    project.write("train.py", quick_script(step=NOTHING_ATTACHED))
    timing = project.record("profile", "train.py", *FEW_STEPS, "--detail", "timing")
    assert (timing["lines"], timing["granularity"], len(timing["losses"])) == ([], "step", 8)
    assert latest_measurements(store, "train.py").profile.run_id == record["run_id"]
    assert all(found["share"] is None for found in project.record("suggest")["suggestions"])
    assert project.record("interpret")["bound"] is None
    assert "needs --detail lines" in project.error("report", "--view", "lines")
    assert project.record("report")["verdict"].startswith("A step takes")


NOTHING_ATTACHED = """
import gc, sys
gc.collect()
assert not (sys.gettrace() or sys.getprofile() or torch.autograd._profiler_enabled())
"""

RECORDED_NVTX = """
import time
def push(name):
    print("<push>", name)
def pop():
    print("<pop>")
import types
quiet = {"range_push": push, "range_pop": pop}
for name, function in quiet.items():
    code = function.__code__.replace(co_filename="<nvtx>")
    setattr(torch.cuda.nvtx, name, types.FunctionType(code, globals()))
"""


def test_nvtx_ranges_take_the_place_of_the_trace(project):
    # A CPU build has no NVTX, so the script puts a recorder in its place.
    step = "time.sleep(0.01)  # slow\nassert not torch.autograd._profiler_enabled()"
    project.write("train.py", quick_script(setup=RECORDED_NVTX, step=step))
    result = project.profine("profile", "train.py", *FEW_STEPS, "--nvtx", "-v", "--json")
    record, place = json.loads(result.out), project.place_of("train.py", "# slow")
    assert result.err.count("<push> line::{}:{}\n".format(*place)) == 4
    assert result.err.count("<push>") == result.err.count("<pop>")
    assert (top_line(record), record["lines"][0]["backward_ms"]) == (place, None)


@pytest.mark.slow
def test_nvtx_needs_a_cuda_build(project):
    if pytest.importorskip("torch").version.cuda:
        pytest.skip("this build has NVTX")
    project.write("train.py", quick_script())
    assert "--nvtx needs a CUDA build" in project.error("profile", "train.py", "--nvtx")


def test_operators_of_a_recorded_gpu_trace_hold_its_device_time(project):
    project.copy_example("misplaced_blame.py")
    record = project.record("import-trace", TRACES / "misplaced_blame.json.gz")
    rows = project.record("report", "--view", "operators", "--limit", 0)["tables"][0]["rows"]
    each_step = sum(row["own_device_ms"] for row in rows) / record["traced_steps"]
    assert each_step == pytest.approx(record["device"]["device_ms"], rel=0.01)
    assert rows[0]["name"] == "aten::mm"
    flops = sum(row["flops"] for row in rows if row["name"].endswith("mm"))
    assert flops / record["traced_steps"] == record["arithmetic"]["flops_per_step"]
    assert "imported trace holds only" in project.error("report", "--view", "lines")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--sort", "own"], "--sort needs --view"),
        (["--view", "lines", "--export", "trace"], "either"),
        (["--view", "lines"], "Profile a script first"),
    ],
)
def test_bad_flags(project, flags, cause):
    assert cause in project.error("report", *flags)

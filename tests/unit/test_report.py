import html.parser
import re

import pytest

from support import TRACES

HOSTILE = "</code></pre><script>alert(1)</script> | [x](command:y) ```"


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def profiled(project):
    project.copy_example("misplaced_blame.py")
    script = project.read("misplaced_blame.py").replace("x @ heavy", f"x @ heavy  # {HOSTILE}")
    project.write("misplaced_blame.py", script)
    return project.record("import-trace", TRACES / "misplaced_blame.json.gz")


def test_the_timeline_shows_the_host_waiting_while_the_gpu_works(profiled):
    step = profiled["chronology"]

    def share(track, **wanted):
        return (
            sum(part["ms"] for part in step[track] if wanted.items() <= part.items()) / step["ms"]
        )

    assert share("host") == pytest.approx(1, abs=0.01)
    assert share("host", phase="waiting") > 0.7
    assert share("device", line={"file": "misplaced_blame.py", "line": 18}) > 0.85
    assert max(size for _, size in step["memory"]) >= 6144 * 6144 * 4


def test_the_page_is_offline_and_source_stays_text(project, profiled):
    record = project.record("report")
    assert "misplaced_blame.py:18" in record["verdict"]
    page = Page(project.read(record["html"]))
    assert HOSTILE in page.text
    assert re.search(
        r"<h1.*>misplaced_blame.py:18 takes \d+% of the step<", project.read(record["html"])
    )
    assert "waiting for the GPU" in page.text and "the rest" not in page.text
    assert "svg" in {tag for tag, _ in page.tags}
    assert not [tag for tag, own in page.tags if tag == "script" or {"src", "href"} & own.keys()]
    (row,) = (line for line in project.read(record["markdown"]).splitlines() if "alert" in line)
    assert len(re.findall(r"(?<!\\)\|", row)) == 5
    assert not re.search(r"(?<!\\)[<\[`]", row)


def test_a_report_needs_a_run(project):
    assert "Profile a script first" in project.error("report")


def test_the_doctor_says_what_is_missing_and_how_to_get_it(project, monkeypatch):
    monkeypatch.setenv("MODAL_TOKEN_ID", "")
    checks = {check["name"]: check for check in project.record("doctor")["checks"]}
    assert checks["torch"]["status"] == "ok"
    assert "modal token new" in checks["Modal"]["remedy"]
    assert all(check["remedy"] for check in checks.values() if check["status"] != "ok")
    broken = project.record("doctor", "--python", "no-such-python")["checks"][0]
    assert (broken["status"], "--python" in broken["found"]) == ("broken", True)
    project.write("pyproject.toml", "[tool.profine]\nstep = 1")
    assert "step: unknown key" in project.record("doctor")["checks"][0]["found"]

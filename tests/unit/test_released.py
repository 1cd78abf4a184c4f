"""What a release promised. Each folder of tests/data/released was written by that release."""

import json
import shutil

import pytest

from profine_ls.records.search import BaselineEvidence, SearchJournal
from profine_ls.records.watch import WatchRecord
from profine_ls.store.folder import _PLACES, read_record, serialize
from public_names import public_names
from support import REPOSITORY, contents_of

RELEASES = sorted((REPOSITORY / "tests" / "data" / "released").iterdir())
# These two only spare the next search some runs, and expire within a day.
UNRELEASED = [WatchRecord]
RECORDS = [kind for kind in _PLACES if kind not in (SearchJournal, BaselineEvidence, *UNRELEASED)]


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def stored(release, project):
    """The release's project, with its output folder."""
    shutil.copytree(release / "project", project.root, dirs_exist_ok=True)
    return shutil.copytree(release / "output", project.root / "profine_output")


def leaves(value, path=()):
    if isinstance(value, dict | list) and value:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def test_no_flag_setting_command_rule_or_field_is_gone(release):
    released = (release / "names.txt").read_text().splitlines()
    assert set(released) - set(public_names()) == set()


@pytest.mark.parametrize("kind", RECORDS, ids=lambda kind: kind.__name__)
def test_every_record_opens_whole(release, stored, kind):
    stage, name = _PLACES[kind]
    paths = [*stored.glob(f"{stage}/{name}")] or [*stored.glob(f"runs/**/{name}")]
    assert paths
    for path in paths:
        opened = dict(leaves(json.loads(serialize(read_record(kind, path.parent)))))
        for key, value in leaves(json.loads(path.read_bytes())):
            assert opened.get(key, "lost") == value, key


def test_the_stages_go_on_from_a_released_profile(project, stored):
    runs = contents_of(stored / "runs")
    assert project.record("interpret")["bottlenecks"]
    assert project.record("suggest")["suggestions"][0]["rule"] == "tensor_from_arrays"
    assert "np.array(" in project.record("edit", "train.py")["diff"]
    assert project.profine("report").code == 0
    reports = []
    for run in (stored / "runs").iterdir():
        assert project.profine("report", "--run", run.name).code == 0
        reports.append(project.read("profine_output/report/report.md"))
    assert any("torch.tensor" in report for report in reports)
    assert contents_of(stored / "runs") == runs

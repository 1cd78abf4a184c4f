"""What an edit claims, and which lines must run for that to be tested."""

from collections.abc import Iterator, Sequence

from profine_ls.comparison.coverage import Change
from profine_ls.comparison.equivalence import Claim
from profine_ls.errors import ProfineError
from profine_ls.records.base import EditClass
from profine_ls.records.changes import AppliedEdit
from profine_ls.source.statements import differences
from profine_ls.workflows.versions import Version


def claim_for(
    script: str,
    baseline: Version,
    candidate: Version,
    edit_class: EditClass,
    edits: Sequence[AppliedEdit] | None = None,
) -> Claim:
    """`edits` are given if rules made the whole difference; each is tested where it was found."""
    changed = sorted(candidate.changes_from(baseline).keys() & baseline.files.keys())
    if edits is None:
        changes = [change for path in changed for change in _changes_in(path, baseline, candidate)]
    else:
        changes = [change_of(edit) for edit in edits if edit.found_at]
    return Claim(edit_class, changed_files=set(changed) - {script}, changes=changes)


def change_of(edit: AppliedEdit) -> Change:
    return Change(frozenset((place.file, place.line) for place in edit.found_at))


def _changes_in(path: str, baseline: Version, candidate: Version) -> Iterator[Change]:
    try:
        for difference in differences(baseline.files[path], candidate.files[path]):
            yield Change(*(frozenset((path, line) for line in side) for side in difference))
    except ProfineError:  # a file that does not parse fails the run, or is never imported
        return

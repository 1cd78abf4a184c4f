"""What an edit claims, and which lines must run for that to be tested."""

from collections.abc import Iterator, Sequence

from profine_ls.comparison.coverage import Change, Lines
from profine_ls.comparison.equivalence import Claim
from profine_ls.errors import ProfineError
from profine_ls.records.base import EditClass, Location
from profine_ls.records.changes import AppliedEdit
from profine_ls.source.statements import differences
from profine_ls.source.touched import proving_lines
from profine_ls.source.versions import Version


def claim_for(
    script: str,
    baseline: Version,
    candidate: Version,
    edit_class: EditClass,
    edits: Sequence[AppliedEdit] | None = None,
) -> Claim:
    """`edits` are given if they make the whole difference. A rule is tested where it was found.

    An LLM's edit has no such reasoning behind it, so each statement that it touched must run.
    """
    changed = sorted(candidate.changes_from(baseline).keys() & baseline.files.keys())
    if edits is None:
        changes = [change for path in changed for change in _changes_in(path, baseline, candidate)]
    else:
        changes = [change_of(edit) for edit in edits if edit.found_at and not edit.llm]
        removed = [place for edit in edits if edit.llm for place in edit.found_at]
        written = [place for edit in edits if edit.llm for place in edit.llm.written]
        changes += [Change(in_candidate=lines) for lines in _proving_lines(written, candidate)]
        changes += [Change(in_baseline=lines) for lines in _proving_lines(removed, baseline)]
    return Claim(edit_class, changed_files=set(changed) - {script}, changes=changes)


def change_of(edit: AppliedEdit) -> Change:
    return Change(frozenset((place.file, place.line) for place in edit.found_at))


def _proving_lines(statements: Sequence[Location], version: Version) -> Iterator[Lines]:
    known = {path: proving_lines(version.files[path]) for path in {s.file for s in statements}}
    for place in statements:
        yield frozenset((place.file, n) for n in known[place.file].get(place.line, [place.line]))


def _changes_in(path: str, baseline: Version, candidate: Version) -> Iterator[Change]:
    try:
        for difference in differences(baseline.files[path], candidate.files[path]):
            yield Change(*(frozenset((path, line) for line in side) for side in difference))
    except ProfineError:  # a file that does not parse fails the run, or is never imported
        return

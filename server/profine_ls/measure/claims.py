"""Works out what an edit claims, and which lines must run for that to be tested."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from profine_ls.comparison.coverage import Change
from profine_ls.comparison.equivalence import Claim
from profine_ls.errors import ProfineError
from profine_ls.records.base import EditClass, Location
from profine_ls.records.changes import AppliedEdit
from profine_ls.source.edits import unchanged_lines
from profine_ls.source.settings_in_code import Uses
from profine_ls.source.side_changes import adapted_calls, unused_lines
from profine_ls.source.statements import differences, lines_beside
from profine_ls.source.text import FileLine, Lines, SourceFile
from profine_ls.source.touched import proving_lines
from profine_ls.source.versions import Version

_IDLE_LINE = re.compile(r"\s*(#|$|import |from \S+ import )")


def claim_for(
    script: str,
    baseline: Version,
    candidate: Version,
    edit_class: EditClass,
    edits: Sequence[AppliedEdit] | None = None,
) -> Claim:
    """Build the claim of a candidate. Give `edits` only if they make the whole difference.

    Each place where a rule was found must run, as must each statement that an LLM touched.
    """
    before, after = baseline.all_files, candidate.all_files
    changed = sorted(candidate.changes_from(baseline).keys() & before.keys())
    if edits is None:
        code = [path for path in changed if path in baseline.files]
        changes = [change for path in code for change in _changes_in(path, baseline, candidate)]
        uses = Uses(candidate.files)
        for path in changed:
            found = uses.of_retuned(before[path], after[path])
            changes += [Change(in_candidate=lines) for lines in found if lines]
    else:
        removed = [place for edit in edits for place in edit.found_at]
        written = [place for edit in edits for place in (edit.llm or edit).written]
        changes = [Change(in_candidate=lines) for lines in _proving_lines(written, candidate)]
        changes += [Change(in_baseline=lines) for lines in _proving_lines(removed, baseline)]
    is_by_hand = baseline.key != candidate.key and (edits is None or any(map(_is_free, edits)))
    nothing = (frozenset[FileLine](),) * 3
    unused, old_calls, new_calls = _side_changes(baseline, candidate) if is_by_hand else nothing
    return Claim(
        edit_class,
        changed_files=[path for path in changed if path != script],
        changes=[
            replace(
                change,
                files=after if change.in_candidate else before,
                is_excused=change.in_baseline <= old_calls and change.in_candidate <= new_calls,
            )
            for change in changes
        ],
        edited=[lines for path in changed for lines in _edited_places(before[path], after[path])],
        is_by_hand=is_by_hand,
        unused=unused,
    )


def _side_changes(baseline: Version, candidate: Version) -> tuple[Lines, Lines, Lines]:
    """Return the candidate's unused lines, and the adapted calls on each side."""
    try:
        files = baseline.files, candidate.files
        return unused_lines(*files), *adapted_calls(*files)
    except ProfineError:  # A file's syntax may be newer than this Python's.
        return frozenset(), frozenset(), frozenset()


def _is_free(edit: AppliedEdit) -> bool:
    """Return whether an edit is a rewrite, which no rule vouches for."""
    return bool(edit.llm or edit.written)


def places_not_run(
    statements: Sequence[Location], version: Version, lines_run: Collection[FileLine]
) -> list[Location]:
    both = zip(statements, _proving_lines(statements, version), strict=True)
    return [place for place, lines in both if lines.isdisjoint(lines_run)]


def _proving_lines(statements: Sequence[Location], version: Version) -> Iterator[Lines]:
    known = {path: proving_lines(version.files[path]) for path in {s.file for s in statements}}
    for place in statements:
        yield frozenset((place.file, n) for n in known[place.file].get(place.line, [place.line]))


def _changes_in(path: str, baseline: Version, candidate: Version) -> Iterator[Change]:
    """Yield a file's changes, with the lines that must run to test each.

    The candidate must also reach the place of a deletion, since it may instead read what the old
    code has cached on disk.
    """
    before, after = baseline.files[path], candidate.files[path]
    try:
        kept = unchanged_lines(before, after)
        for removed, written in differences(before, after):
            if not written:
                yield Change(in_baseline=frozenset((path, line) for line in removed))
                written = [kept[line] for line in lines_beside(before, removed[0]) if line in kept]
            if written:
                yield Change(in_candidate=frozenset((path, line) for line in written))
    except ProfineError:  # The file's syntax may be newer than this Python's.
        for lines in _edited_places(before, after):
            yield Change(in_candidate=lines)


def _edited_places(before: SourceFile, after: SourceFile) -> Iterator[Lines]:
    """Yield the new lines of each edited place, or the line that follows a deletion."""
    ends = (len(before.lines) + 1, len(after.lines) + 1)
    kept = [(0, 0), *sorted(unchanged_lines(before, after).items()), ends]
    for (old_start, new_start), (old_end, new_end) in pairwise(kept):
        new = [n for n in range(new_start + 1, new_end) if not _IDLE_LINE.match(after.line(n))]
        old = [n for n in range(old_start + 1, old_end) if not _IDLE_LINE.match(before.line(n))]
        if new or old:
            yield frozenset((after.path, n) for n in new or [min(new_end, len(after.lines)) or 1])

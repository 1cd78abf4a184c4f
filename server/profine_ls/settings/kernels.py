"""Sorts kernels and operators into the categories of `kernels.yaml`."""

from collections.abc import Mapping
from functools import cache

from profine_ls.records.profile import Bound
from profine_ls.settings.tables import KernelCategory, matches

OTHER = "other"


class Categories:
    def __init__(self, table: Mapping[str, KernelCategory]) -> None:
        self._table = table
        self.of = cache(self._find)

    def bound_of(self, category: str | None) -> Bound:
        entry = self._table.get(category or OTHER)
        return entry.bound if entry else "compute"

    def _find(self, name: str) -> str:
        found = (
            key for key, row in self._table.items() if any(matches(p, name) for p in row.patterns)
        )
        return next(found, OTHER)

"""Which compile cache each version uses, so that nothing is compiled twice."""

import secrets

from profine_ls.source.versions import Version


class CompileCaches:
    """A cache has a name, or is None: the user's own."""

    def __init__(self) -> None:
        self._chosen: dict[str, str | None] = {}
        self._shared: str | None = None

    def of(self, version: Version) -> str | None:
        return self._chosen.setdefault(version.key, self._shared)

    def give_an_empty_one(self, version: Version) -> None:
        self._chosen[version.key] = secrets.token_hex(4)

    def share(self, version: Version) -> None:
        """With the versions that have not run yet, which mostly have the same kernels."""
        self._shared = self.of(version)

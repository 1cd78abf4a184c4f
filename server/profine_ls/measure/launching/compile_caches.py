"""Chooses the compile cache of each version, so that nothing is compiled twice."""

import secrets

from profine_ls.source.versions import Version


class CompileCaches:
    """Gives each version the name of a cache, or None for the user's own cache."""

    def __init__(self) -> None:
        self._chosen: dict[str, str | None] = {}
        self._shared: str | None = None

    def of(self, version: Version) -> str | None:
        return self._chosen.setdefault(version.key, self._shared)

    def give_an_empty_one(self, version: Version) -> None:
        self._chosen[version.key] = secrets.token_hex(4)

    def share(self, version: Version) -> None:
        """Share this version's cache with those yet to run, which mostly have its kernels."""
        self._shared = self.of(version)

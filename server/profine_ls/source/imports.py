"""Finds the project file behind an import, without running anything."""

import posixpath

from profine_ls.source.project import Project


def find_module(project: Project, importer: str, name: str) -> str | None:
    """Return the file for a dotted name, which starts with dots if the import is relative."""
    level = len(name) - len(name.lstrip("."))
    parts = [part for part in name.split(".") if part]
    for folder in _search_path(project, importer, level):
        stem = posixpath.join(folder, *parts)
        for candidate in (posixpath.join(stem, "__init__.py"), *([f"{stem}.py"] if parts else [])):
            if project.exists(candidate):
                return candidate
    return None


def names_loaded_by(name: str) -> list[str]:
    """Return the modules that an import loads: `a.b` also loads `a`, and `.a` its package."""
    dots = name[: len(name) - len(name.lstrip("."))]
    parts = name[len(dots) :].split(".")
    return [dots + ".".join(parts[:count]) for count in range(0 if dots else 1, len(parts) + 1)]


def _search_path(project: Project, importer: str, level: int) -> list[str]:
    names = importer.split("/")
    ancestors = ["/".join(names[:count]) for count in reversed(range(len(names)))]
    if level:
        return ancestors[level - 1 : level]
    # A package's own folder is on the path only for a script inside it, so it comes last.
    packages = [f for f in ancestors if project.exists(posixpath.join(f, "__init__.py"))]
    plain = [folder for folder in ancestors if folder not in packages]
    return [*plain, "src", *packages]

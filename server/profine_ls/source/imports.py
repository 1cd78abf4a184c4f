"""Finding the project file behind an import, without running anything."""

from pathlib import PurePosixPath

from profine_ls.source.project import Project


def find_module(project: Project, importer: str, name: str) -> str | None:
    """The file for a dotted name, which starts with dots if the import is relative."""
    level = len(name) - len(name.lstrip("."))
    parts = [part for part in name.split(".") if part]
    for folder in _search_path(project, importer, level):
        stem = folder.joinpath(*parts)
        candidates = [stem / "__init__.py"]
        if parts:
            candidates.append(stem.with_name(f"{stem.name}.py"))
        for candidate in candidates:
            if project.exists(str(candidate)):
                return str(candidate)
    return None


def _search_path(project: Project, importer: str, level: int) -> list[PurePosixPath]:
    ancestors = list(PurePosixPath(importer).parents)
    if level:
        return ancestors[level - 1 : level]
    # A package's own folder is on the path only for a script inside it, so it comes last.
    packages = [folder for folder in ancestors if project.exists(str(folder / "__init__.py"))]
    plain = [folder for folder in ancestors if folder not in packages]
    return [*plain, PurePosixPath("src"), *packages]

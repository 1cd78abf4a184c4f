"""Failures that are the user's to read."""


class ProfineError(Exception):
    """A failure with a known cause, shown as one message and never as a traceback."""

    def __init__(self, message: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.file = file
        self.line = line

    def __str__(self) -> str:
        if self.file is None:
            return self.message
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message}"


class Cancelled(Exception):
    """The user stopped the work."""

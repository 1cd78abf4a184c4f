"""Failures that are the user's to read, and the log for those who work on Profine."""

import logging


class ProfineError(Exception):
    """This failure has a known cause, and is shown as one message and never as a traceback."""

    def __init__(self, message: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.file = file
        self.line = line
        self.place: str | None = None  # This names the cell, if the line is in a notebook.

    def __str__(self) -> str:
        if self.file is None:
            return self.message
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{self.place or place}: {self.message}"


def from_system(error: OSError) -> ProfineError:
    """Turn an error of the operating system, such as a full disk, into a `ProfineError`."""
    subject = f" ({error.filename})" if error.filename else ""
    return ProfineError(f"The system refused: {error.strerror or error}{subject}.")


class Cancelled(Exception):
    """The user stopped the work."""


def start_logging(debug: bool) -> None:
    """Log to stderr. With `debug`, also log each process, and each crashed rule's traceback."""
    logging.basicConfig(format="%(levelname)s: %(message)s", force=True)
    logging.getLogger("profine_ls").setLevel(logging.DEBUG if debug else logging.WARNING)


class OutOfBudget(Exception):
    """The time that the user allowed is not enough for the next runs."""

"""What `doctor` found."""

from typing import Literal

from profine_ls.records.base import Model, Record


class Check(Model):
    name: str
    # "absent" means that it is missing, but only some features need it.
    status: Literal["ok", "absent", "broken"]
    found: str
    remedy: str | None = None


class DoctorRecord(Record):
    checks: list[Check]

"""A job's variables travel in the supervisor's environment, so that no file holds their values."""

from __future__ import annotations

import json
import os
from dataclasses import replace

from .jobs import Job

_PREFIX = "PROFINE_VARIABLE_"


def split_off_variables(job: Job) -> tuple[Job, dict[str, str]]:
    """Return the job without its variables, and variables under other names that carry them.

    Under their own names, the user's PATH or PYTHONHOME would act on the supervisor too.
    """
    carriers = {f"{_PREFIX}{n}": json.dumps(pair) for n, pair in enumerate(job.env.items())}
    return replace(job, env={}), carriers


def with_its_variables(job: Job) -> Job:
    """Return the job with its variables, which are taken out of this process's environment."""
    carriers = [name for name in os.environ if name.startswith(_PREFIX)]
    return replace(job, env=dict(json.loads(os.environ.pop(name)) for name in carriers))

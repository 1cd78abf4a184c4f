"""Fills in the prompts of `config/prompts/`. A project cannot replace them."""

from functools import cache
from typing import TYPE_CHECKING

from profine_ls.settings.tables import PROMPTS

if TYPE_CHECKING:
    import jinja2

# Code takes more tokens than prose. This errs towards too many, and needs no tokenizer.
CHARACTERS_PER_TOKEN = 3


def render(name: str, /, **values: object) -> str:
    return _templates().get_template(f"{name}.md").render(values).strip()


def estimated_tokens(*texts: str) -> int:
    return sum(map(len, texts)) // CHARACTERS_PER_TOKEN


@cache
def _templates() -> "jinja2.Environment":
    import jinja2  # Most commands never need it.

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(PROMPTS),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )

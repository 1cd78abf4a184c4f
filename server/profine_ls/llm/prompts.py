"""Fills in the prompts of `config/prompts/`. A project cannot replace them."""

import jinja2

from profine_ls.settings.tables import PROMPTS

# Code takes more tokens than prose. This errs towards too many, and needs no tokenizer.
CHARACTERS_PER_TOKEN = 3

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(PROMPTS),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(name: str, /, **values: object) -> str:
    return _TEMPLATES.get_template(f"{name}.md").render(values).strip()


def estimated_tokens(*texts: str) -> int:
    return sum(map(len, texts)) // CHARACTERS_PER_TOKEN

"""What every HTML page shares."""

import jinja2

from profine_ls.report import sentences
from profine_ls.source.text import printable, split_lines


def render_page(template: str, **values: object) -> str:
    """Render a template, with HTML in the values escaped."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(ms=sentences.milliseconds, percent=sentences.percent)
    templates.globals.update(values, sentences=sentences, lines_in=split_lines)
    return printable(templates.get_template(template).render())

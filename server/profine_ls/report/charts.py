"""Line charts as inline SVG. Their colours are the page's, so they follow its theme."""

from collections.abc import Mapping, Sequence

import pygal
from markupsafe import Markup
from pygal.style import Style

Points = Sequence[tuple[float, float | None]]

_STYLE = Style(
    background="transparent",
    plot_background="transparent",
    foreground="var(--muted)",
    foreground_strong="var(--text)",
    foreground_subtle="var(--rule)",
    guide_stroke_color="var(--rule)",
    major_guide_stroke_color="var(--rule)",
    colors=("var(--forward)", "var(--backward)"),
    font_family="inherit",
    label_font_size=12,
    major_label_font_size=12,
    title_font_size=12,
    legend_font_size=12,
)


def line_chart(
    series: Mapping[str, Points], x_title: str, y_title: str, from_zero: bool = True
) -> Markup:
    """The second series is dashed, so that it shows where the two lie on each other."""
    chart = pygal.XY(
        width=880,
        height=230,
        margin=8,
        style=_STYLE,
        js=[],
        show_dots=False,
        show_legend=len(series) > 1,
        legend_at_bottom=True,
        legend_at_bottom_columns=2,
        include_x_axis=from_zero,
        max_scale=6,
        x_title=x_title,
        y_title=y_title,
        value_formatter=lambda value: f"{value:,.4g}",
        x_value_formatter=lambda value: f"{value:,.4g}",
        disable_xml_declaration=True,
    )
    for number, (name, points) in enumerate(series.items()):
        stroke = {"width": 2, "dasharray": "5, 4" if number else "none"}
        chart.add(name, [point for point in points if point[1] is not None], stroke_style=stroke)
    root = chart.render_tree()
    for definitions in root.findall("defs"):
        for script in definitions.findall("script"):
            definitions.remove(script)
    return Markup(pygal.etree.etree.tostring(root, encoding="unicode"))

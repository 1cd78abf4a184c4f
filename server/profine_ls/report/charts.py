"""Charts as inline SVG. Their colours are the page's, so they follow its theme."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pygal
from markupsafe import Markup
from pygal.style import Style

Points = Sequence[tuple[float, float | None]]

# Text shrinks with an SVG, so each chart is drawn for each kind of pane, and the page shows one.
_WIDTHS = {"narrow": 400, "medium": 620, "wide": 860}
_SMALL_WIDTHS = {"small": 400}
_SERIES = 12


def line_chart(
    series: Mapping[str, Points],
    x_title: str,
    y_title: str,
    from_zero: bool = True,
    is_small: bool = False,
) -> Markup:
    """Draw lines, with the second dashed so that both show where they overlap."""

    def draw(width: int) -> Any:
        chart = pygal.XY(
            **_usual(width, x_title, y_title, ("var(--forward)", "var(--backward)")),
            height=150 if is_small else 230,
            show_dots=False,
            show_legend=len(series) > 1,
            legend_at_bottom=True,
            legend_at_bottom_columns=2,
            include_x_axis=from_zero,
            x_value_formatter=_number,
        )
        for number, (name, points) in enumerate(series.items()):
            stroke = {"width": 2, "dasharray": "5, 4" if number else "none"}
            chart.add(name, [p for p in points if p[1] is not None], stroke_style=stroke)
        return chart

    return _in_all_widths(draw, _SMALL_WIDTHS if is_small else _WIDTHS)


def spread_chart(spread: Sequence[Points], own: Points, names: tuple[str, str]) -> Markup:
    """Draw one series of losses among several thin ones that share a name."""

    def draw(width: int) -> Any:
        colours = ["var(--forward)", "var(--backward)"]
        chart = pygal.XY(
            **_usual(width, "Step", "Loss", colours),
            height=280,
            show_dots=False,
            allow_interruptions=True,
            legend_at_bottom=True,
            legend_at_bottom_columns=2,
            x_value_formatter=_number,
        )
        apart = [point for points in spread for point in (*points, (points[-1][0], None))]
        chart.add(names[0], apart, stroke_style={"width": 1})
        chart.add(names[1], list(own), stroke_style={"width": 2})
        return chart

    return _in_all_widths(draw)


def dot_chart(
    labels: Sequence[str],
    series: Mapping[str, Sequence[float | None]],
    x_title: str,
    y_title: str,
    marked: float | None,
) -> Markup:
    """Draw series over evenly spaced labels, which for doubling sizes make a logarithmic axis."""
    colours = [f"var(--series-{number})" for number in range(1, _SERIES + 1)]
    ring = {"r": 7, "style": "stroke: var(--text); stroke-width: 2; stroke-opacity: 1"}

    def draw(width: int) -> Any:
        chart = pygal.Line(
            **_usual(width, x_title, y_title, colours),
            height=300,
            dots_size=3.5,
            show_legend=False,
            include_x_axis=True,
            truncate_label=-1,
            x_label_rotation=45 if sum(map(len, labels)) > width / 16 else 0,
        )
        chart.x_labels = labels
        for name, values in series.items():
            chart.add(
                name, [{"value": v, "node": ring} if v and v == marked else v for v in values]
            )
        return chart

    return _in_all_widths(draw)


def _usual(width: int, x_title: str, y_title: str, colours: Sequence[str]) -> dict[str, Any]:
    style = Style(
        background="transparent",
        plot_background="transparent",
        foreground="var(--muted)",
        foreground_strong="var(--text)",
        foreground_subtle="var(--rule)",
        guide_stroke_color="var(--rule)",
        major_guide_stroke_color="var(--rule)",
        colors=tuple(colours),
        font_family="inherit",
        label_font_size=12,
        major_label_font_size=12,
        title_font_size=12,
        legend_font_size=12,
    )
    return {
        "width": width,
        "margin": 8,
        "margin_right": 16,
        "style": style,
        "js": [],
        "max_scale": 6,
        "x_title": x_title,
        "y_title": y_title,
        "value_formatter": _number,
        "disable_xml_declaration": True,
    }


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _in_all_widths(draw: Callable[[int], Any], widths: Mapping[str, int] = _WIDTHS) -> Markup:
    parts = []
    for name, width in widths.items():
        root = draw(width).render_tree()
        for definitions in root.findall("defs"):
            for script in definitions.findall("script"):
                definitions.remove(script)
        svg = Markup(pygal.etree.etree.tostring(root, encoding="unicode"))
        parts.append(Markup('<div class="{}">{}</div>').format(name, svg))
    return Markup("").join(parts)

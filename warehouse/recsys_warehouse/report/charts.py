"""Draws charts as inline SVG with no style or script. The page's style sheet colours them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import pygal
from markupsafe import Markup
from pygal.style import Style

MAX_AXIS_CHARACTERS = 44  # as many as fit under a chart
CHART_OPTIONS = {
    "width": 440,
    "height": 210,
    "margin": 8,
    "margin_right": 34,
    "style": Style(label_font_size=12, major_label_font_size=12),
    "show_legend": False,
    "show_minor_x_labels": False,
    "truncate_label": -1,
    "include_x_axis": True,
    "min_scale": 3,
    "max_scale": 6,
    "css": [],
    "js": [],
    "disable_xml_declaration": True,
}


@dataclass
class Chart:
    title: str
    caption: str
    svg: Markup
    legend: Sequence[str] = ()


def bars(title: str, caption: str, rows: list[tuple]) -> Chart | None:
    """Returns a bar chart of (label, value) rows, or None if there are no rows."""
    if not rows:
        return None
    labels, values = zip(*rows, strict=True)
    every = -(-len(labels) * (max(map(len, labels)) + 1) // MAX_AXIS_CHARACTERS)
    chart = pygal.Bar(
        **CHART_OPTIONS,
        x_labels=labels,
        x_labels_major_every=every,
        value_formatter=_compact_number,
    )
    chart.add("", values)
    return Chart(title, caption, _svg(chart))


def get_runs_by_date(
    title: str, caption: str, days: list[date], series: dict[str, list], form: str
) -> Chart | None:
    """Returns a chart with a line for each series that has values, or None if none has.

    Each series has a value or None for each of the rising `days`. `form` formats the values.
    """
    first, last = days[0].toordinal(), days[-1].toordinal()
    lines = {
        name: [
            (day.toordinal() - first, y) for day, y in zip(days, ys, strict=True) if y is not None
        ]
        for name, ys in series.items()
    }
    if not (lines := {name: points for name, points in lines.items() if points}):
        return None
    chart = pygal.XY(**CHART_OPTIONS | {"show_minor_x_labels": True, "margin_right": 48})
    chart.xrange, chart.value_formatter = (0, last - first), form.format
    chart.x_labels = sorted({0, (last - first) // 2, last - first})
    chart.x_value_formatter = lambda days: str(date.fromordinal(first + int(days)))
    for name, points in lines.items():
        chart.add(name, points)
    return Chart(title, caption, _svg(chart), list(lines) if len(lines) > 1 else ())


def shares(title: str, caption: str, points: list[tuple]) -> Chart:
    """Returns a filled curve through (x, y) points, where both are shares from 0 to 1."""
    percent, quarters = "{:.0%}".format, [0, 0.25, 0.5, 0.75, 1]
    chart = pygal.XY(**CHART_OPTIONS | {"show_minor_x_labels": True}, show_dots=False, fill=True)
    chart.value_formatter = chart.x_value_formatter = percent
    chart.x_labels = chart.y_labels = quarters
    chart.add("", points)
    return Chart(title, caption, _svg(chart))


def _compact_number(number: float) -> str:
    """Formats a number compactly, such as 1.2M or 35k."""
    for size, suffix in (1e6, "M"), (1e3, "k"):
        if number >= size:
            return f"{number / size:.3g}{suffix}"
    return f"{number:g}"


def _svg(chart: Any) -> Markup:
    """Renders a chart as compact SVG. It is safe as markup, because pygal escapes the text."""
    chart.add_xml_filter(_without_script)
    svg = re.sub(r"<!--.*?-->| xmlns(:\w+)?=\"[^\"]*\"| id=\"[^\"]*\"", "", chart.render())
    # Coordinates are cut to a tenth of a pixel.
    return Markup(re.sub(r"<[^>]+>", lambda tag: re.sub(r"(\.\d)\d+", r"\1", tag[0]), svg))


def _without_script(root: Any) -> Any:
    """Removes the SVG nodes that pygal's script would use, and adds plain tooltips instead."""
    for node in list(root.iter()):
        descriptions = {desc.get("class"): desc.text for desc in node.findall("desc")}
        for child in list(node):
            if child.tag in ("defs", "desc", "title") or child.get("class") == "background":
                node.remove(child)
        if "value" in descriptions:
            node.append(tooltip := node.makeelement("title", {}))
            tooltip.text = ": ".join(filter(None, map(descriptions.get, ("x_label", "value"))))
    return root

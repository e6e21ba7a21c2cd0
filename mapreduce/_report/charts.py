"""Draw the report's charts as inline SVG. A shape's colour comes from its class in page.css.

Horizontal positions are percentages, so a chart fits any window and its text keeps its size.
"""

import math
from html import escape
from typing import NamedTuple

from .._plan.outcomes import ReducePayload
from . import units
from .history import AttemptSpan, History
from .profile import ACTIVITIES, Profile

_BAR_HEIGHT = 18
_LANE_HEIGHT = 44  # of a worker: its label, and its bars below that
_MAX_SPANS = 5000
_MAX_BARS = 200
_MAX_BAR_LABELS = 10
_MAX_TICKS = 6
_SHARED_CLASSES = {"boundaries": "schema", "concatenate": "write", "failed": "lost"}


class _Box(NamedTuple):
    """Holds a rectangle's top left corner and size. `x` and `width` are fractions of the chart's width."""

    x: float
    y: float
    width: float
    height: float


def activity_shares(profile: Profile) -> str:
    """Return a chart with a horizontal bar for each activity that took some of workers' time."""
    activities = [activity for activity in ACTIVITIES if profile.share(activity) >= 0.005]
    spacing = _BAR_HEIGHT + 6
    shapes = []
    for row, activity in enumerate(activities):
        share, y = profile.share(activity), row * spacing
        amount = f"{share:.0%}, {units.duration(profile.seconds(activity))}"
        css_class = "stopped" if activity == "waiting" else "map"
        shapes.append(_label(0, y + 16, activity, anchor="end"))
        shapes.append(_label(share, y + 16, amount, anchor="start"))
        shapes.append(_rect(css_class, _Box(0, y + 3, share, _BAR_HEIGHT), f"{activity}: {amount}"))
    return _svg("Workers' time by activity", len(activities) * spacing, shapes, margins=(66, 110))


def spans_to_draw(history: History) -> list[AttemptSpan]:
    """Return the spans of the timeline. If there are too many, keep those that went wrong, and then the longest."""
    spans = sorted(history.spans.values(), key=lambda span: (span.result == "accepted", -span.seconds))[:_MAX_SPANS]
    return sorted(spans, key=lambda span: span.start)


def class_of(span: AttemptSpan) -> str:
    """Return the CSS class of an attempt's bar."""
    name = span.attempt.stage if span.result == "accepted" else span.result
    return _SHARED_CLASSES.get(name, name)


def timeline(history: History, spans: list[AttemptSpan], job_seconds: float) -> str:
    """Return a chart with a lane for each worker, and a bar in it for each attempt that the worker ran."""
    lanes = {worker: lane * _LANE_HEIGHT for lane, worker in enumerate(dict.fromkeys(span.worker for span in spans))}
    bottom = len(lanes) * _LANE_HEIGHT
    total_seconds = max([0.001, job_seconds, *(span.stop for span in spans)])

    shapes = []
    step = _tick_step(total_seconds)
    for index in range(int(total_seconds / step) + 1):
        x = index * step / total_seconds
        shapes.append(f'<line x1="{x:.2%}" x2="{x:.2%}" y1="0" y2="{bottom + 4}"/>')
        shapes.append(_label(x, bottom + 18, f"{index * step:g} s"))
    for worker, top in lanes.items():
        busy = history.busy_seconds[worker]
        text = f"{worker}: busy for {units.duration(busy)}, {busy / total_seconds:.0%} of the job"
        shapes.append(_label(0, top + 15, text, anchor="start"))
    for span in spans:
        width = max(0.002, span.seconds / total_seconds - 0.001)
        box = _Box(span.start / total_seconds, lanes[span.worker] + 21, width, _BAR_HEIGHT)
        shapes.append(_rect(class_of(span), box, _span_tooltip(history, span)))
    return _svg("Timeline of attempts by worker", bottom + 26, shapes, margins=(10, 20))


def partition_sizes(history: History) -> str:
    """Return a bar chart of the bytes in each partition. With many, a bar shows the largest of several neighbours."""
    outcomes = list(history.outcomes("reduce").items())
    per_bar = math.ceil(len(outcomes) / _MAX_BARS)
    groups = [outcomes[start : start + per_bar] for start in range(0, len(outcomes), per_bar)]
    bars = [max(group, key=lambda item: item[1].size) for group in groups]
    largest = max(1, *(outcome.size for _, outcome in bars))
    top, height = 10, 120
    bottom = top + height
    spacing = min(0.1, 1 / len(bars))
    bars_per_label = math.ceil(len(bars) / _MAX_BAR_LABELS)

    shapes = [_label(0, top + 8, units.size(largest), anchor="end"), _label(0, bottom, "0", anchor="end")]
    for index, (partition, outcome) in enumerate(bars):
        x = index * spacing
        bar_height = max(1, height * outcome.size / largest)
        tooltip = f"partition {partition}: {units.size(outcome.size)}, {units.counted(outcome.records, 'value')}"
        if keys := outcome.payload_as(ReducePayload).keys:  # a sort does not count them
            tooltip += f", {units.counted(keys, 'key')}"
        shapes.append(_rect("reduce", _Box(x, bottom - bar_height, spacing * 0.85, bar_height), tooltip))
        if index % bars_per_label == 0:
            shapes.append(_label(x + spacing * 0.425, bottom + 16, str(partition)))
    return _svg("Bytes in each partition", bottom + 24, shapes, margins=(66, 0))


def _span_tooltip(history: History, span: AttemptSpan) -> str:
    summary = f"{history.name_of(span)}, attempt {span.attempt.number}: {units.duration(span.seconds)}, {span.result}"
    return f"{summary}: {span.reason}" if span.reason else summary


def _tick_step(length: float) -> float:
    """Return a round step that divides an axis of this length into only a few parts."""
    power = 10.0 ** math.floor(math.log10(length / _MAX_TICKS))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if length / (power * factor) <= _MAX_TICKS)


def _svg(name: str, height: float, shapes: list[str], margins: tuple[int, int]) -> str:
    """Return a chart as wide as the page, but for the margins on its left and right, in which labels may stand."""
    style = f"width: calc(100% - {sum(margins)}px); margin-left: {margins[0]}px"
    return f'<svg role="img" aria-label="{name}" height="{height:.0f}" style="{style}">{"".join(shapes)}</svg>'


def _rect(css_class: str, box: _Box, tooltip: str) -> str:
    geometry = f'x="{box.x:.2%}" y="{box.y:.1f}" width="{box.width:.2%}" height="{box.height:.1f}"'
    return f'<rect class="{css_class}" {geometry}><title>{escape(tooltip)}</title></rect>'


def _label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    """Return text that is centred on a point, or starts or ends just beside it."""
    gap = {"start": 6, "middle": 0, "end": -8}[anchor]
    return f'<text x="{x:.2%}" dx="{gap}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'

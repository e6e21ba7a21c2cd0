"""Draw the report's charts as inline SVG. A shape's colour comes from its class in page.css."""

import math
from html import escape
from typing import NamedTuple

from .._plan.outcomes import ReducePayload
from . import units
from .history import AttemptSpan, History
from .profile import ACTIVITIES, Profile

_WIDTH = 960
_LANE_HEIGHT = 24
_MAX_SPANS = 5000
_MAX_BARS = 200
_MAX_BAR_LABELS = 24


class _Box(NamedTuple):
    """Holds a rectangle's top left corner and size."""

    x: float
    y: float
    width: float
    height: float


def activity_shares(profile: Profile) -> str:
    """Return a chart with a horizontal bar for each activity's share of workers' time."""
    left = 80
    shapes = []
    for lane, activity in enumerate(ACTIVITIES):
        share = profile.share(activity)
        y = lane * _LANE_HEIGHT
        width = (_WIDTH - left - 140) * share
        amount = f"{share:.0%}, {units.duration(profile.seconds(activity))}"
        css_class = "stopped" if activity == "waiting" else "map"
        shapes.append(_label(left - 8, y + 16, activity, anchor="end"))
        shapes.append(_label(left + width + 8, y + 16, amount, anchor="start"))
        shapes.append(_rect(css_class, _Box(left, y + 3, width, _LANE_HEIGHT - 6), f"{activity}: {amount}"))
    return _svg("Workers' time by activity", len(ACTIVITIES) * _LANE_HEIGHT, shapes)


def timeline(history: History) -> str:
    """Return a chart with a lane for each worker, and a bar in it for each attempt that the worker ran."""
    # If there are too many to draw, those that went wrong and those that took longest tell the most.
    spans = sorted(history.spans.values(), key=lambda span: (span.result == "accepted", -span.seconds))[:_MAX_SPANS]
    spans.sort(key=lambda span: span.start)
    workers = dict.fromkeys(span.worker for span in spans)
    lanes = {worker: lane for lane, worker in enumerate(workers)}
    left = 16 + 7 * max(map(len, workers), default=0)
    bottom = len(lanes) * _LANE_HEIGHT
    total_seconds = max([0.001, *(span.start + span.seconds for span in spans)])
    pixels_per_second = (_WIDTH - left - 24) / total_seconds

    shapes = [_label(left - 8, lane * _LANE_HEIGHT + 16, worker, anchor="end") for worker, lane in lanes.items()]
    step = _tick_step(total_seconds)
    for index in range(int(total_seconds / step) + 1):
        seconds = index * step
        x = left + seconds * pixels_per_second
        shapes.append(f'<line x1="{x:.1f}" x2="{x:.1f}" y1="0" y2="{bottom + 4}"/>')
        shapes.append(_label(x, bottom + 18, f"{seconds:g} s"))
    for span in spans:
        box = _Box(
            x=left + span.start * pixels_per_second,
            y=lanes[span.worker] * _LANE_HEIGHT + 2,
            width=max(1.5, span.seconds * pixels_per_second - 1),
            height=_LANE_HEIGHT - 4,
        )
        css_class = span.attempt.stage if span.result == "accepted" else span.result
        shapes.append(_rect(css_class, box, _span_tooltip(span)))
    return _svg("Timeline of attempts by worker", bottom + 26, shapes)


def partition_sizes(history: History) -> str:
    """Return a bar chart of the bytes in each partition. With many, a bar shows the largest of several neighbours."""
    outcomes = list(history.outcomes("reduce").items())
    per_bar = math.ceil(len(outcomes) / _MAX_BARS)
    groups = [outcomes[start : start + per_bar] for start in range(0, len(outcomes), per_bar)]
    bars = [max(group, key=lambda item: item[1].size) for group in groups]
    largest = max(1, *(outcome.size for _, outcome in bars))
    left, top, height = 70, 10, 120
    bottom = top + height
    spacing = min(90, (_WIDTH - left) / len(bars))
    bars_per_label = math.ceil(len(bars) / _MAX_BAR_LABELS)

    shapes = [_label(left - 8, top + 8, units.size(largest), anchor="end"), _label(left - 8, bottom, "0", anchor="end")]
    for index, (partition, outcome) in enumerate(bars):
        x = left + index * spacing
        bar_height = max(1, height * outcome.size / largest)
        keys = outcome.payload_as(ReducePayload).keys
        tooltip = f"partition {partition}: {units.size(outcome.size)}, {keys:,} keys, {outcome.records:,} values"
        shapes.append(_rect("reduce", _Box(x, bottom - bar_height, spacing * 0.85, bar_height), tooltip))
        if index % bars_per_label == 0:
            shapes.append(_label(x + spacing * 0.425, bottom + 16, str(partition)))
    return _svg("Bytes in each partition", bottom + 24, shapes)


def _span_tooltip(span: AttemptSpan) -> str:
    summary = f"{span.attempt}, attempt {span.attempt.number}: {units.duration(span.seconds)}, {span.result}"
    return f"{summary}: {span.reason}" if span.reason else summary


def _tick_step(length: float) -> float:
    """Return a round step that divides an axis of this length into at most ten parts."""
    power = 10.0 ** math.floor(math.log10(length / 5))
    return next(power * factor for factor in (1, 2, 5, 10) if length / (power * factor) <= 10)


def _svg(name: str, height: float, shapes: list[str]) -> str:
    return f'<svg role="img" aria-label="{name}" viewBox="0 0 {_WIDTH} {height:.0f}">{"".join(shapes)}</svg>'


def _rect(css_class: str, box: _Box, tooltip: str) -> str:
    geometry = f'x="{box.x:.1f}" y="{box.y:.1f}" width="{box.width:.1f}" height="{box.height:.1f}"'
    return f'<rect class="{css_class}" {geometry}><title>{escape(tooltip)}</title></rect>'


def _label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'

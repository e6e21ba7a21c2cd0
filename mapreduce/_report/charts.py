"""The report's drawings, as inline SVG."""

import math
from html import escape

from .._plan.outcomes import ReducePayload
from . import units
from .history import History
from .profile import ACTIVITIES, Profile

_WIDTH, _LANE = 960, 24
_MOST_SPELLS, _MOST_BARS = 5000, 200


def _svg(name: str, height: float, shapes: list[str]) -> str:
    return f'<svg role="img" aria-label="{name}" viewBox="0 0 {_WIDTH} {height:.0f}">{"".join(shapes)}</svg>'


def _rect(kind: str, x: float, y: float, width: float, height: float, title: str) -> str:
    box = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect class="{kind}" {box}><title>{escape(title)}</title></rect>'


def _label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _round_step(span: float) -> float:
    power = 10.0 ** math.floor(math.log10(span / 5))
    return next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 10)


def shares(profile: Profile) -> str:
    shown, left, shapes = ACTIVITIES, 80, []
    for lane, name in enumerate(shown):
        y, width = lane * _LANE, (_WIDTH - left - 140) * profile.share(name)
        amount = f"{profile.share(name):.0%}, {units.duration(profile.seconds(name))}"
        shapes += [_label(left - 8, y + 16, name, "end"), _label(left + width + 8, y + 16, amount, "start")]
        shapes.append(
            _rect("stopped" if name == "waiting" else "map", left, y + 3, width, _LANE - 6, f"{name}: {amount}")
        )
    return _svg("Workers' time by activity", len(shown) * _LANE, shapes)


def timeline(history: History) -> str:
    # Of too many to draw, those that went wrong and those that took longest tell the most.
    spells = sorted(history.spells.values(), key=lambda s: (s.fate == "accepted", -s.seconds))[:_MOST_SPELLS]
    spells.sort(key=lambda spell: spell.start)
    lanes = {worker: number for number, worker in enumerate(dict.fromkeys(s.worker for s in spells))}
    left = 16 + 7 * max(map(len, lanes), default=0)
    span = max([0.001, *(spell.start + spell.seconds for spell in spells)])
    scale, bottom, step = (_WIDTH - left - 24) / span, len(lanes) * _LANE, _round_step(span)
    shapes = [_label(left - 8, lane * _LANE + 16, worker, "end") for worker, lane in lanes.items()]
    for tick in (n * step for n in range(int(span / step) + 1)):
        x = left + tick * scale
        shapes += [f'<line x1="{x:.1f}" x2="{x:.1f}" y1="0" y2="{bottom + 4}"/>', _label(x, bottom + 18, f"{tick:g} s")]
    for spell in spells:
        kind = spell.attempt.stage if spell.fate == "accepted" else spell.fate
        title = f"{spell.attempt}, attempt {spell.attempt.number}: {units.duration(spell.seconds)}, {spell.fate}"
        x, y, width = left + spell.start * scale, lanes[spell.worker] * _LANE + 2, max(1.5, spell.seconds * scale - 1)
        shapes.append(_rect(kind, x, y, width, _LANE - 4, f"{title}: {spell.why}" if spell.why else title))
    return _svg("Timeline of attempts by worker", bottom + 26, shapes)


def partition_sizes(history: History) -> str:
    """With many partitions, a bar stands for the largest of several neighbours."""
    outcomes = list(history.outcomes("reduce").items())
    stride = math.ceil(len(outcomes) / _MOST_BARS)
    bars = [max(outcomes[at : at + stride], key=lambda item: item[1].size) for at in range(0, len(outcomes), stride)]
    largest, left, top, height = max(1, *(outcome.size for _, outcome in bars)), 70, 10, 120
    pitch = min(90, (_WIDTH - left) / len(bars))
    shapes = [_label(left - 8, top + 8, units.size(largest), "end"), _label(left - 8, top + height, "0", "end")]
    for index, (number, outcome) in enumerate(bars):
        tall, x = max(1, height * outcome.size / largest), left + index * pitch
        keys = outcome.payload_as(ReducePayload).keys
        title = f"partition {number}: {units.size(outcome.size)}, {keys:,} keys, {outcome.records:,} values"
        shapes.append(_rect("reduce", x, top + height - tall, pitch * 0.85, tall, title))
        if index % math.ceil(len(bars) / 24) == 0:
            shapes.append(_label(x + pitch * 0.425, top + height + 16, str(number)))
    return _svg("Bytes in each partition", top + height + 24, shapes)

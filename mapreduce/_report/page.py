"""The HTML report: one page with no script and nothing to fetch. All that comes from a job is escaped."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from html import escape
from itertools import islice

from .._plan.messages import READ
from .._plan.outcomes import Skipped, total_counters
from ..errors import TaskError, redact
from . import REPORT_MARK, charts, units
from .diagnosis import diagnose
from .history import History
from .status import Status

_MOST_ROWS, _HEAVY_KEYS, _SLOWEST_LINES = 200, 10, 10
_HEADLINES = {"done": "finished", "failed": "failed", "cancelled": "was cancelled"}
_LEGEND = {
    "read": "reading ahead",
    "schema": "finding rows or types",
    "map": "map",
    "reduce": "reduce",
    "write": "writing parts",
    "lost": "failed or lost",
    "stopped": "stopped or redone",
}


def render(history: History, status: Status, error: BaseException | None) -> bytes:
    history.close()
    job = "The job" if history.name is None else f"The job “{escape(history.name)}”"
    headline = f"{job} {_HEADLINES[status.phase]}"
    with open(os.path.join(os.path.dirname(__file__), "page.css"), encoding="utf-8") as file:
        style = file.read()
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8">{REPORT_MARK}',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>mapreduce: {headline}</title>",
        f"<style>{style}</style>",
        f'<h1>{headline}</h1><p id="diagnosis">{escape(diagnose(history, status))}</p>',
        f'<pre id="error">{escape(redact(f"{type(error).__name__}: {error}"))}</pre>'
        if status.phase == "failed"
        else "",
        _figures(history, status),
        *(f'<section id="{name}"><h2>{title}</h2>{body}</section>' for name, title, body in _sections(history)),
        "</html>\n",
    ]
    return "\n".join(parts).encode("utf-8", "backslashreplace")


def _figures(history: History, status: Status) -> str:
    figures = {
        "Time": units.duration(status.seconds),
        "Input, estimated": units.size(status.maps.bytes),
        "Map calls": f"{sum(outcome.records for outcome in history.outcomes('map').values()):,}",
        "Shards": f"{status.maps.tasks:,}",
        "Partitions": f"{history.partitions:,}",
        "Attempts": f"{sum(attempt.stage not in (READ, 'boundaries') for attempt in history.spells):,}",
        "Retries": f"{status.maps.retries + status.reduces.retries:,}",
    }
    return f"<dl>{''.join(f'<div><dt>{name}</dt><dd>{value}</dd></div>' for name, value in figures.items())}</dl>"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[int] = (), total: int = 0) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        kinds = (' class="number"' if index in numeric else "" for index in range(len(cells)))
        return f"<tr>{''.join(f'<{tag}{k}>{escape(c)}</{tag}>' for k, c in zip(kinds, cells, strict=True))}</tr>"

    left_out = (total or len(rows)) - _MOST_ROWS
    more = f'<p class="note">and {left_out:,} more</p>' if left_out > 0 else ""
    return f"<table>{row('th', headings)}{''.join(row('td', cells) for cells in rows[:_MOST_ROWS])}</table>{more}"


def _sections(history: History) -> Iterator[tuple[str, str, str]]:
    maps, reduces = history.outcomes("map"), history.outcomes("reduce")
    if total_seconds := (profile := history.profile).seconds():
        note = '<p class="note">Estimates, from samples of the stacks of all workers.</p>'
        yield "time", "Where the time went", charts.shares(profile) + note
        if lines := profile.lines()[:_SLOWEST_LINES]:
            cells = [
                (
                    it.name,
                    f"{it.file}:{it.line}",
                    it.activity,
                    units.duration(it.seconds),
                    f"{it.seconds / total_seconds:.0%}",
                )
                for it in lines
            ]
            yield (
                "lines",
                "Your slowest lines, estimated",
                _table(("Function", "Line", "Mostly", "Time", "Share"), cells, [3, 4]),
            )
    if history.spells:
        legend = " &ensp; ".join(f'<span class="{kind}">■</span> {label}' for kind, label in _LEGEND.items())
        yield "timeline", "Attempts, by worker", f'{charts.timeline(history)}<p class="note">{legend}</p>'
    if wasted := [spell for spell in history.spells.values() if spell.fate != "accepted"]:
        rows: list[Sequence[str]] = [
            (str(s.attempt), s.worker, units.duration(s.seconds), f"{s.fate}: {s.why}") for s in wasted
        ]
        yield "repeats", "Attempts that did not count", _table(("Task", "Worker", "Ran for", "Why"), rows, [2])
    if reduces:
        yield "partitions", "Partition sizes", charts.partition_sizes(history)
    heavy = sorted(
        ((key, task) for task, payload in history.reduce_payloads().items() for key in payload.heavy_keys), reverse=True
    )
    if heavy:
        rows = [(key.label, f"{key.values:,}", units.size(key.size), str(task)) for key, task in heavy[:_HEAVY_KEYS]]
        yield "keys", "Heaviest keys", _table(("Key", "Values", "Size", "Partition"), rows, [1, 2, 3])
    if history.partitions and maps:
        runs = [run for outcome in maps.values() for run in outcome.files.runs]
        passes = max((payload.merge_passes for payload in history.reduce_payloads().values()), default=0)
        sentence = (
            f"{units.counted(len(maps), 'map task')} wrote {units.counted(len(runs), 'run')}, "
            f"{units.size(sum(run.size for run in runs))} in all, from buffers of up to {units.size(history.memory)}. "
            f"Reducers needed {units.counted(passes, 'extra merge pass', 'extra merge passes')}."
        )
        yield "spills", "Spills", f"<p>{sentence}</p>"
    counters = {}
    with suppress(TaskError):  # too many, which is the job's error
        counters = total_counters([*maps.values(), *reduces.values()])
    if counters:
        yield (
            "counters",
            "Counters",
            _table(("Name", "Count"), [(k, f"{n:,}") for k, n in sorted(counters.items())], [1]),
        )
    if total := sum(len(outcome.skipped) for outcome in maps.values()):
        skipped = (Skipped(*row) for outcome in maps.values() for row in outcome.skipped)
        rows = [(record.place, record.reason) for record in islice(skipped, _MOST_ROWS)]
        yield "skipped", "Skipped records", _table(("Where", "Why"), rows, total=total)

"""Render the HTML report: one page with no script and nothing to fetch. All text that comes from a job is escaped."""

import os
from collections.abc import Sequence
from html import escape
from itertools import islice
from typing import NamedTuple

from .._plan.outcomes import Skipped, total_counters
from ..errors import TaskError, redact
from . import REPORT_MARK, charts, units
from .diagnosis import diagnose
from .history import History
from .status import UNCOUNTED_STAGES, JobPhase, Status

_MAX_ROWS = 200
_HEAVY_KEYS_SHOWN = 10
_SLOWEST_LINES_SHOWN = 10
_HEADLINES = {"done": "finished", "failed": "failed", "cancelled": "was cancelled"}
_LEGEND = {  # by CSS class
    "read": "reading ahead",
    "schema": "finding rows or types",
    "map": "map",
    "reduce": "reduce",
    "write": "writing parts",
    "lost": "failed or lost",
    "stopped": "stopped or redone",
}


class StepRows(NamedTuple):
    """Says how many rows went into one step of a pipeline, and how many came out. None stands for no count."""

    job: int
    step: str
    rows_in: int | None
    rows_out: int | None


def render(history: History, status: Status, error: BaseException | None) -> bytes:
    """Return the report of a job that has ended, as UTF-8. `error` is what it failed with, if anything."""
    history.close()
    diagnosis = f'<p id="diagnosis">{escape(diagnose(history, status))}</p>'
    body = [diagnosis, _error_block(status.phase, error), _figures(history, status), *_sections(history)]
    return _page(_headline("The job", history.job_name, status.phase), body)


def render_group(
    name: str | None,
    jobs: Sequence[tuple[History, Status]],
    steps: Sequence[StepRows],
    phase: JobPhase,
    error: BaseException | None,
) -> bytes:
    """Return the report of a pipeline that has ended: the rows of its steps, and then each job that was started."""
    rows = [
        (str(step.job), step.step, *("" if count is None else f"{count:,}" for count in (step.rows_in, step.rows_out)))
        for step in steps
    ]
    table = _table(("Job", "Step", "Rows in", "Rows out"), rows, numeric_columns=[2, 3])
    body = [_error_block(phase, error), f'<section id="steps"><h2>Steps</h2>{table}</section>']
    for number, (history, status) in enumerate(jobs, 1):
        body.append(f'<h1>Job {number}</h1><p id="job-{number}-diagnosis">{escape(diagnose(history, status))}</p>')
        body += [_figures(history, status), *_sections(history, id_prefix=f"job-{number}-")]
    return _page(_headline("The pipeline", name, phase), body)


def _headline(subject: str, name: str | None, phase: JobPhase) -> str:
    if name is not None:
        subject += f" “{escape(name)}”"
    return f"{subject} {_HEADLINES[phase]}"


def _error_block(phase: JobPhase, error: BaseException | None) -> str:
    if phase != "failed":
        return ""
    error_text = redact(f"{type(error).__name__}: {error}")
    return f'<pre id="error">{escape(error_text)}</pre>'


def _page(headline: str, body: Sequence[str]) -> bytes:
    with open(os.path.join(os.path.dirname(__file__), "page.css"), encoding="utf-8") as file:
        style = file.read()
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8">{REPORT_MARK}',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>mapreduce: {headline}</title>",
        f"<style>{style}</style>",
        f"<h1>{headline}</h1>",
        *body,
        "</html>\n",
    ]
    return "\n".join(parts).encode("utf-8", "backslashreplace")


def _figures(history: History, status: Status) -> str:
    """Return the list of headline numbers."""
    attempts = sum(attempt.stage not in UNCOUNTED_STAGES for attempt in history.spans)
    figures = {
        "Time": units.duration(status.seconds),
        "Input, estimated": units.size(status.maps.bytes),
        "Map calls": f"{history.records_mapped():,}",
        "Shards": f"{status.maps.tasks:,}",
        "Partitions": f"{history.partitions:,}",
        "Attempts": f"{attempts:,}",
        "Retries": f"{status.maps.retries + status.reduces.retries:,}",
    }
    items = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in figures.items())
    return f"<dl>{items}</dl>"


def _sections(history: History, id_prefix: str = "") -> list[str]:
    """Return the sections in page order. One whose function returns no HTML has nothing to show, and is left out."""
    sections = [
        ("time", "Where the time went", _activity_shares(history)),
        ("lines", "Your slowest lines, estimated", _slowest_lines(history)),
        ("timeline", "Attempts, by worker", _timeline(history)),
        ("repeats", "Attempts that did not count", _wasted_attempts(history)),
        ("partitions", "Partition sizes", _partition_sizes(history)),
        ("keys", "Heaviest keys", _heavy_keys(history)),
        ("spills", "Spills", _spills(history)),
        ("counters", "Counters", _counters(history)),
        ("skipped", "Skipped records", _skipped_records(history)),
    ]
    return [
        f'<section id="{id_prefix}{name}"><h2>{title}</h2>{body}</section>' for name, title, body in sections if body
    ]


def _activity_shares(history: History) -> str:
    if not history.profile.seconds():
        return ""
    note = '<p class="note">Estimates, from samples of the stacks of all workers.</p>'
    return charts.activity_shares(history.profile) + note


def _slowest_lines(history: History) -> str:
    total_seconds = history.profile.seconds()
    if not total_seconds:
        return ""
    rows = []
    for line in history.profile.user_lines()[:_SLOWEST_LINES_SHOWN]:
        share = f"{line.seconds / total_seconds:.0%}"
        rows.append((line.name, f"{line.file}:{line.line}", line.activity, units.duration(line.seconds), share))
    return _table(("Function", "Line", "Mostly", "Time", "Share"), rows, numeric_columns=[3, 4])


def _timeline(history: History) -> str:
    if not history.spans:
        return ""
    legend = " &ensp; ".join(f'<span class="{css_class}">■</span> {label}' for css_class, label in _LEGEND.items())
    return f'{charts.timeline(history)}<p class="note">{legend}</p>'


def _wasted_attempts(history: History) -> str:
    rows = [
        (str(span.attempt), span.worker, units.duration(span.seconds), f"{span.result}: {span.reason}")
        for span in history.wasted_spans()
    ]
    return _table(("Task", "Worker", "Ran for", "Why"), rows, numeric_columns=[2])


def _partition_sizes(history: History) -> str:
    if not history.outcomes("reduce"):
        return ""
    return charts.partition_sizes(history)


def _heavy_keys(history: History) -> str:
    keys = [(key, partition) for partition, payload in history.reduce_payloads().items() for key in payload.heavy_keys]
    heaviest = sorted(keys, reverse=True)[:_HEAVY_KEYS_SHOWN]
    rows = [(key.label, f"{key.values:,}", units.size(key.size), str(partition)) for key, partition in heaviest]
    return _table(("Key", "Values", "Size", "Partition"), rows, numeric_columns=[1, 2, 3])


def _spills(history: History) -> str:
    maps = history.outcomes("map")
    if not history.partitions or not maps:
        return ""
    runs = [run for outcome in maps.values() for run in outcome.files.runs]
    run_bytes = sum(run.size for run in runs)
    passes = max((payload.merge_passes for payload in history.reduce_payloads().values()), default=0)
    return (
        f"<p>{units.counted(len(maps), 'map task')} wrote {units.counted(len(runs), 'run')}, "
        f"{units.size(run_bytes)} in all, from buffers of up to {units.size(history.buffer_bytes)}. "
        f"Reducers needed {units.counted(passes, 'extra merge pass', 'extra merge passes')}.</p>"
    )


def _counters(history: History) -> str:
    try:
        counters = total_counters([*history.outcomes("map").values(), *history.outcomes("reduce").values()])
    except TaskError:  # there are too many, which is already the job's error
        return ""
    rows = [(name, f"{amount:,}") for name, amount in sorted(counters.items())]
    return _table(("Name", "Count"), rows, numeric_columns=[1])


def _skipped_records(history: History) -> str:
    maps = history.outcomes("map").values()
    records = (Skipped(*row) for outcome in maps for row in outcome.skipped)
    rows = [(record.place, record.reason) for record in islice(records, _MAX_ROWS)]
    return _table(("Where", "Why"), rows, total_rows=sum(len(outcome.skipped) for outcome in maps))


def _table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], *, numeric_columns: Sequence[int] = (), total_rows: int = 0
) -> str:
    """Return a table of the first rows and a note of how many more there are, or no HTML if there are no rows.

    Pass `total_rows` if `rows` has already been cut short.
    """
    if not rows:
        return ""
    html = "<table>" + _row("th", headings, numeric_columns)
    html += "".join(_row("td", cells, numeric_columns) for cells in rows[:_MAX_ROWS])
    html += "</table>"
    left_out = (total_rows or len(rows)) - _MAX_ROWS
    if left_out > 0:
        html += f'<p class="note">and {left_out:,} more</p>'
    return html


def _row(tag: str, cells: Sequence[str], numeric_columns: Sequence[int]) -> str:
    html = ""
    for column, cell in enumerate(cells):
        attributes = ' class="number"' if column in numeric_columns else ""
        html += f"<{tag}{attributes}>{escape(cell)}</{tag}>"
    return f"<tr>{html}</tr>"

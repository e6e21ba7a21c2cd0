"""Render the HTML report: one page with no script and nothing to fetch. All text that comes from a job is escaped."""

import os
import re
from collections.abc import Sequence
from html import escape
from itertools import islice
from typing import NamedTuple

from .._plan.outcomes import Skipped, total_counters
from ..errors import TaskError, redact
from . import REPORT_MARK, charts, source_lines, units
from .diagnosis import Paragraph, diagnose, diagnose_minor_job, diagnose_pipeline
from .history import History
from .status import UNCOUNTED_STAGES, JobPhase, Status

_MAX_ROWS = 200
_HEAVY_KEYS_SHOWN = 10
_SKIPPED_RECORDS_SHOWN = 5  # the others are folded away
_SLOWEST_LINES_SHOWN = 10
_HEADLINES = {"done": "finished", "failed": "failed", "cancelled": "was cancelled", "stopped": "was stopped early"}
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


class _SourceCell(NamedTuple):
    """A table's cell with a line of code, and where that line is."""

    source: str
    place: str


def render(history: History, status: Status, error: BaseException | None) -> bytes:
    """Return the report of a job that has ended, as UTF-8. `error` is what it failed with, if anything."""
    history.close()
    opening = _opening(diagnose(history, status))
    body = [opening, _error_block(status.phase, error), _figures(history, status), *_sections(history, status)]
    is_stopped_loop = status.phase == "cancelled" and history.facts.entry_point == "imap"
    return _page(_headline("The job", history.job_name, "stopped" if is_stopped_loop else status.phase), body)


def render_group(
    name: str | None,
    jobs: Sequence[tuple[History, Status]],
    steps: Sequence[StepRows],
    phase: JobPhase,
    error: BaseException | None,
) -> bytes:
    """Return the report of a pipeline that has ended: its diagnosis, the rows of its steps, and each job that began."""
    rows = [
        (str(step.job), step.step, *("" if count is None else f"{count:,}" for count in (step.rows_in, step.rows_out)))
        for step in steps
    ]
    table = _table(("Job", "Step", "Rows in", "Rows out"), rows, numeric_columns=[2, 3])
    leading, paragraphs = diagnose_pipeline(jobs) if jobs else (None, [])
    body = [
        _opening(paragraphs),
        _error_block(phase, error),
        f'<section id="steps"><h2>Steps</h2>{table}{_skipped_counts(jobs)}</section>',
    ]
    total_seconds = sum(status.seconds for _, status in jobs)
    for number, (history, status) in enumerate(jobs, 1):
        body.append(f"<h1>Job {number}</h1>")
        if number - 1 != leading:
            body.append(_opening(diagnose_minor_job(history, status, total_seconds), f"job-{number}-"))
        body += [_figures(history, status), *_sections(history, status, id_prefix=f"job-{number}-")]
    return _page(_headline("The pipeline", name, phase), body)


def _skipped_counts(jobs: Sequence[tuple[History, Status]]) -> str:
    """Return a line for each job that skipped records, with a link to them."""
    html = ""
    for number, (history, _) in enumerate(jobs, 1):
        if count := history.records_skipped():
            link = f'<a href="#job-{number}-skipped">{units.counted(count, "bad record")}</a>'
            html += f"<p>Job {number} skipped {link}.</p>"
    return html


def _opening(paragraphs: Sequence[Paragraph], id_prefix: str = "") -> str:
    """Return a diagnosis. Only the advice, which holds none of the user's text, has its backquotes made into code."""
    html = ""
    for finding, advice in paragraphs:
        html += f"<p>{escape(finding)}"
        if advice:
            marked_up = re.sub("`(.*?)`", r"<code>\1</code>", escape(advice))
            html += f' <span class="advice">{marked_up}</span>'
        html += "</p>"
    return f'<div class="diagnosis" id="{id_prefix}diagnosis">{html}</div>' if html else ""


def _headline(subject: str, name: str | None, ending: str) -> str:
    if name is not None:
        subject += f" “{escape(name)}”"
    return f"{subject} {_HEADLINES[ending]}"


def _error_block(phase: JobPhase, error: BaseException | None) -> str:
    if phase != "failed":
        return ""
    notes = map(str, getattr(error, "__notes__", ()))  # those of `imap` name the item, and have the traceback
    error_text = redact("\n".join([f"{type(error).__name__}: {error}", *notes]))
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
    figures = {"Time": units.duration(status.seconds)}
    if history.facts.entry_point == "imap":
        figures |= {
            "Items done": f"{status.maps.items_done:,}",
            "From the cache": f"{history.item_counts.reused:,}",
            "Failed": f"{history.item_counts.failed:,}",
            "Workers": f"{history.mappers:,}",
            "Chunks": f"{history.attempts:,}",
            "In the iterator": units.duration(history.caller_times.in_iterator),
            "In your loop": units.duration(history.caller_times.in_loop),
        }
    else:
        figures |= {
            "Input, estimated": units.size(status.maps.bytes),
            "Records": f"{history.records_mapped():,}",
            "Shards": f"{status.maps.tasks:,}",
            "Partitions": f"{history.partitions:,}",
            "Attempts": f"{sum(attempt.stage not in UNCOUNTED_STAGES for attempt in history.spans):,}",
        }
        if reused := history.reused_tasks():
            figures["Reused tasks"] = f"{reused:,}"
        if skipped := history.records_skipped():
            figures["Skipped records"] = f"{skipped:,}"
    figures["Retries"] = f"{status.maps.retries + status.reduces.retries:,}"
    items = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in figures.items())
    return f"<dl>{items}</dl>"


def _sections(history: History, status: Status, id_prefix: str = "") -> list[str]:
    """Return the sections in page order. One whose function returns no HTML has nothing to show, and is left out."""
    is_imap = history.facts.entry_point == "imap"
    sections = [
        ("time", "Where the time went", _activity_shares(history)),
        ("lines", "Your slowest lines, estimated", _slowest_lines(history)),
        ("timeline", "What each worker did", _timeline(history, status.seconds)),
        (
            "repeats",
            "Chunks that did not finish" if is_imap else "Attempts that did not count",
            _wasted_attempts(history),
        ),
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
        place = f"In {source_lines.function_name(line)}: {source_lines.location_of(line)}"
        if line.activity == "waiting":
            place += ". Mostly waiting"
        cell = _SourceCell(source_lines.source_of(line), place)
        rows.append((cell, units.duration(line.seconds), f"{line.seconds / total_seconds:.0%}"))
    return _table(("Line", "Time", "Share"), rows, numeric_columns=[1, 2])


def _timeline(history: History, seconds: float) -> str:
    if not history.spans:
        return ""
    labels = _LEGEND | {"map": "a chunk of calls"} if history.facts.entry_point == "imap" else _LEGEND
    spans = charts.spans_to_draw(history)
    shown = dict.fromkeys(map(charts.class_of, spans))
    legend = " &ensp; ".join(f'<span class="{name}">■</span>&nbsp;{labels[name]}' for name in labels if name in shown)
    if len(spans) < history.attempts:
        legend += f"<br>Only {len(spans):,} of the {history.attempts:,} attempts are drawn."
    return f'{charts.timeline(history, spans, seconds)}<p class="note">{legend}</p>'


def _wasted_attempts(history: History) -> str:
    rows = [
        (history.name_of(span), span.worker, units.duration(span.seconds), f"{span.result}: {span.reason}")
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
    html = _table(("Where", "Why"), rows[:_SKIPPED_RECORDS_SHOWN])
    if folded := rows[_SKIPPED_RECORDS_SHOWN:]:
        others = history.records_skipped() - _SKIPPED_RECORDS_SHOWN
        table = _table(("Where", "Why"), folded, total_rows=others)
        html += f"<details><summary>{others:,} more</summary>{table}</details>"
    return html


def _table(
    headings: Sequence[str],
    rows: Sequence[Sequence[str | _SourceCell]],
    *,
    numeric_columns: Sequence[int] = (),
    total_rows: int = 0,
) -> str:
    """Return a table of the first rows and a note of how many more there are, or no HTML if there are no rows.

    Pass `total_rows` if `rows` has already been cut short.
    """
    if not rows:
        return ""
    html = "<table>" + _row("th", headings, numeric_columns)
    html += "".join(_row("td", cells, numeric_columns) for cells in rows[:_MAX_ROWS])
    html += "</table>"
    left_out = (total_rows or len(rows)) - min(len(rows), _MAX_ROWS)
    if left_out > 0:
        html += f'<p class="note">and {left_out:,} more</p>'
    return html


def _row(tag: str, cells: Sequence[str | _SourceCell], numeric_columns: Sequence[int]) -> str:
    html = ""
    for column, cell in enumerate(cells):
        attributes = ' class="number"' if column in numeric_columns else ""
        if isinstance(cell, _SourceCell):
            content = f'<code>{escape(cell.source)}</code><div class="note">{escape(cell.place)}</div>'
        else:
            content = escape(cell)
        html += f"<{tag}{attributes}>{content}</{tag}>"
    return f"<tr>{html}</tr>"

"""Draw progress bars in a terminal or a notebook."""

import io
from collections.abc import Callable
from functools import partial

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from . import units
from .status import PhaseStatus, Status

_STALLS_SHOWN = 3
_TEXT_COLUMNS = 68  # of a line, for all but its bar
_NOTEBOOK_COLUMNS = 100


def open_bars(job_name: str | None, *, in_notebook: bool, is_one_line: bool) -> Callable[[Status], None]:
    """Start a display, and return a function that draws a status on it. The last status must be of an ended job.

    A display of several lines would erase what is printed beside it, so a job with live prints has only one.
    """
    render = partial(_render_line if is_one_line else _render, job_name=job_name)
    if in_notebook:
        return _open_in_notebook(render)
    return _open_in_terminal(render)


def _open_in_terminal(render: Callable[[Status, int], Group]) -> Callable[[Status], None]:
    console = Console(stderr=True, force_jupyter=False)
    live = Live(console=console, auto_refresh=False, redirect_stdout=False)
    live.start()
    console.show_cursor()  # a kill would leave it hidden

    def draw(status: Status) -> None:
        live.update(render(status, console.width), refresh=True)
        if status.phase not in ("map", "reduce"):
            live.stop()

    return draw


def _open_in_notebook(render: Callable[[Status, int], Group]) -> Callable[[Status], None]:
    from IPython.display import display

    handle = display({"text/plain": ""}, raw=True, display_id=True)

    def draw(status: Status) -> None:
        text = io.StringIO()
        console = Console(file=text, width=_NOTEBOOK_COLUMNS, force_terminal=True, force_jupyter=False)
        console.print(render(status, _NOTEBOOK_COLUMNS))
        handle.update({"text/plain": text.getvalue()}, raw=True)

    return draw


def _new_table() -> Table:
    table = Table.grid(padding=(0, 1))
    for justify in ("left", "left", "right", "right", "right", "left", "left"):
        table.add_column(justify=justify, no_wrap=True)
    return table


def _bar_width(columns: int) -> int:
    return max(8, min(40, columns - _TEXT_COLUMNS))


def _render_line(status: Status, columns: int, job_name: str | None) -> Group:
    """Return the display of `imap`, which is its maps' line under the job's name."""
    table, name = _new_table(), _printable(job_name or "imap")
    table.add_row(*_phase_cells(name, status.maps, _bar_width(columns - len(name)), is_current=status.phase == "map"))
    return Group(table)


def _render(status: Status, columns: int, job_name: str | None) -> Group:
    """Return the whole display: the job's name, a line for each phase, and the tasks that have stalled."""
    table, bar_width = _new_table(), _bar_width(columns)
    table.add_row(*_phase_cells("map", status.maps, bar_width, is_current=status.phase == "map"))
    if status.reduces.tasks:
        table.add_row(*_phase_cells("reduce", status.reduces, bar_width, is_current=status.phase == "reduce"))
    stalls = [_printable(line) for line in status.stalled[:_STALLS_SHOWN]]
    if len(status.stalled) > _STALLS_SHOWN:
        stalls.append(f"and {len(status.stalled) - _STALLS_SHOWN} more")
    lines: list[Text | Table] = []
    if job_name is not None:
        lines.append(Text(_printable(job_name), "bold"))
    lines.append(table)
    lines += [Text(line, "yellow") for line in stalls]
    return Group(*lines)


def _phase_cells(name: str, phase: PhaseStatus, bar_width: int, *, is_current: bool) -> list[Text]:
    """Return the cells of a phase's line: its name, bar, percentage, bytes or items, rate, time and retries."""
    if phase.items == 0:
        done, total, rate = phase.bytes_done, phase.bytes, phase.rate
        is_done = phase.tasks_done == phase.tasks
        amounts, speed = f"{units.size(done)}/{units.size(total)}", units.size(rate)
    else:
        done, total, rate = phase.items_done, phase.items or 0, phase.item_rate
        is_done = done == phase.items
        amounts = f"{done:,}/{total:,} items" if total else units.counted(done, "item")
        speed = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
    if is_done:
        share = 1.0
        color = "green"
        timing = f"in {units.duration(phase.seconds)}"
    else:
        share = done / total if total else 0.0
        color = "cyan"
        timing = ""
        if is_current and rate and total:
            timing = f"{units.duration(max(1.0, round((total - done) / rate)))} left"
    filled = int(share * bar_width)
    return [
        Text(name, "bold"),
        Text.assemble(("━" * filled, color), ("╌" * (bar_width - filled), "bright_black")),
        Text("" if phase.items is None else f"{int(share * 100)}%"),
        Text(amounts),
        Text(f"{speed}/s" if rate else ""),
        Text(timing),
        Text(units.counted(phase.retries, "retry", "retries") if phase.retries else "", "yellow"),
    ]


def _printable(text: str) -> str:
    """Replace unprintable characters with "?", so that a job's data cannot control the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)

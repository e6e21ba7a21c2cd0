"""Progress bars, for a terminal or a notebook."""

import io
from collections.abc import Callable

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from . import units
from .status import PhaseStatus, Status

_STALLS_SHOWN = 3


def _cells(name: str, phase: PhaseStatus, active: bool, width: int) -> list[Text]:
    finished = phase.tasks_done == phase.tasks
    share = 1.0 if finished else phase.bytes_done / phase.bytes if phase.bytes else 0.0
    filled = int(share * width)
    bar = Text.assemble(("━" * filled, "green" if finished else "cyan"), ("╌" * (width - filled), "bright_black"))
    timing = ""
    if finished:
        timing = f"in {units.duration(phase.seconds)}"
    elif active and phase.rate:
        timing = f"{units.duration(max(1.0, round((phase.bytes - phase.bytes_done) / phase.rate)))} left"
    cells = [
        f"{int(share * 100)}%",
        f"{units.size(phase.bytes_done)}/{units.size(phase.bytes)}",
        f"{units.size(phase.rate)}/s" if phase.rate else "",
        timing,
    ]
    retries = Text(units.counted(phase.retries, "retry", "retries") if phase.retries else "", "yellow")
    return [Text(name, "bold"), bar, *map(Text, cells), retries]


def _plain(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def render(status: Status, columns: int, name: str | None = None) -> Group:
    table = Table.grid(padding=(0, 1))
    for justify in ("left", "left", "right", "right", "right", "left", "left"):
        table.add_column(justify=justify, no_wrap=True)
    width = max(8, min(40, columns - 68))
    table.add_row(*_cells("map", status.maps, status.phase == "map", width))
    if status.reduces.tasks:
        table.add_row(*_cells("reduce", status.reduces, status.phase == "reduce", width))
    stalls = [_plain(line) for line in status.stalled[:_STALLS_SHOWN]]
    if len(status.stalled) > _STALLS_SHOWN:
        stalls.append(f"and {len(status.stalled) - _STALLS_SHOWN} more")
    title = [] if name is None else [Text(_plain(name), "bold")]
    return Group(*title, table, *(Text(line, "yellow") for line in stalls))


def bars(notebook: bool, name: str | None) -> Callable[[Status], None]:
    """Call what this returns with each status. The last must be of a job that has ended."""
    return _in_notebook(name) if notebook else _in_terminal(name)


def _in_terminal(name: str | None) -> Callable[[Status], None]:
    console = Console(stderr=True, force_jupyter=False)
    live = Live(console=console, auto_refresh=False, redirect_stdout=False)
    live.start()
    console.show_cursor()  # a kill would leave it hidden

    def show(status: Status) -> None:
        live.update(render(status, console.width, name), refresh=True)
        if status.phase not in ("map", "reduce"):
            live.stop()

    return show


def _in_notebook(name: str | None) -> Callable[[Status], None]:
    from IPython.display import display

    handle = display({"text/plain": ""}, raw=True, display_id=True)

    def show(status: Status) -> None:
        text = io.StringIO()
        Console(file=text, width=100, force_terminal=True, force_jupyter=False).print(render(status, 100, name))
        handle.update({"text/plain": text.getvalue()}, raw=True)

    return show

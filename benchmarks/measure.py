"""Time whole processes in turn, watch their memory, and compare what they wrote."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

HERE = Path(__file__).parent


class Tool(NamedTuple):
    name: str
    command: list[str]  # INPUT and OUTPUT stand for the two paths
    writes: bool = True
    own_clock: bool = False  # count the seconds that it reports, which leave out its start
    meddle: Callable[[psutil.Process], None] | None = None


class Figures(NamedTuple):
    seconds: float
    peak_mb: float
    caller_share: float


def peer(name: str, workload: str) -> Tool:
    return Tool(name, [sys.executable, str(HERE / "peers.py"), name, workload, "INPUT", "OUTPUT"], name != "floor")


def ours(workload: str, *settings: str, variant: str = "emit", name: str = "") -> Tool:
    label = name or " ".join(["ours", *[variant] * (variant != "emit"), *settings])
    return Tool(label, [sys.executable, str(HERE / "ours.py"), variant, workload, "INPUT", "OUTPUT", *settings])


def _watch_memory(root: psutil.Process, peaks: list[int], over: threading.Event) -> None:
    while not over.wait(0.05):
        with suppress(psutil.Error):
            peaks.append(sum(process.memory_info().rss for process in [root, *root.children(recursive=True)]))


def _once(tool: Tool, path: Path, out: Path) -> Figures:
    command = [{"INPUT": str(path), "OUTPUT": str(out)}.get(word, word) for word in tool.command]
    peaks, over = [0], threading.Event()
    os.sync()  # so that no tool pays for the writes of the one before
    began = time.perf_counter()
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    threading.Thread(target=_watch_memory, args=(process, peaks, over)).start()
    if tool.meddle:
        threading.Thread(target=tool.meddle, args=(process,)).start()
    said, errors = process.communicate()
    seconds = time.perf_counter() - began
    over.set()
    if process.returncode:
        sys.exit(f"{tool.name} failed:\n{errors}")
    facts = {name: float(value) for name, value in (line.split("=") for line in said.splitlines() if "=" in line)}
    return Figures(
        facts["job_seconds"] if tool.own_clock else seconds, max(peaks) / 2**20, facts.get("caller_share", 0)
    )


def _answer(out: Path, ordered: bool) -> int:
    digest = 0
    for part in sorted(out.glob("part-*")):
        with open(part, "rb") as file:
            if ordered:
                while block := file.read(1 << 24):
                    digest = zlib.crc32(block, digest)
            else:
                digest += sum(hash(line.rstrip(b"\n")) for line in file)
    return digest


def _rows_answer(out: Path) -> int:
    """Of JSON Lines: the same rows in any order, with floats to six digits."""
    decode = json.JSONDecoder(parse_float=lambda text: f"{float(text):.6g}").decode
    digest = 0
    for part in out.glob("part-*"):
        with open(part, encoding="utf-8") as file:
            digest += sum(hash(frozenset(decode(line).items())) for line in file)
    return digest


def compare(
    tools: list[Tool], path: Path, repeats: int, ordered: bool = False, as_rows: bool = False
) -> dict[str, Figures]:
    """The median of each figure. Answers must be the first tool's: all of them or, `as_rows`, each tool's first."""
    runs: dict[str, list[Figures]] = {tool.name: [] for tool in tools}
    right = None
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        out = Path(directory, "out")
        for tool in tools * repeats:
            runs[tool.name].append(_once(tool, path, out))
            if tool.writes and not (as_rows and len(runs[tool.name]) > 1):
                answer = _rows_answer(out) if as_rows else _answer(out, ordered)
                right = answer if right is None else right
                if answer != right:
                    sys.exit(f"{tool.name} and {tools[0].name} disagree on {path}")
            shutil.rmtree(out, ignore_errors=True)
    return {name: Figures(*map(statistics.median, zip(*found, strict=True))) for name, found in runs.items()}


def show(title: str, figures: dict[str, Figures], *baselines: str) -> None:
    """The ratio is to the fastest of `baselines`."""
    base = min((name for name in baselines if name in figures), key=lambda name: figures[name].seconds)
    print(f"\n{title:<34}{'seconds':>9}{'vs ' + base:>{max(12, len(base) + 5)}}{'peak MB':>9}")
    for name, found in figures.items():
        ratio = f"{figures[base].seconds / found.seconds:.2f}x"
        print(f"  {name:<32}{found.seconds:>9.3f}{ratio:>{max(12, len(base) + 5)}}{found.peak_mb:>9.0f}", flush=True)

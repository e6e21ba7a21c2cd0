"""Time whole processes in turn, watch their memory, and compare what they wrote."""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import data
import psutil

HERE = Path(__file__).parent
PROGRAMS = HERE / "programs"
# Added before a float is rounded, so that the last bit of a sum decides neither a tie nor the digits of a zero.
_NUDGE = 1.234567e-7
_NUMBER_TYPES = ("integer", "uinteger", "bigint", "hugeint", "double", "decimal")


class Tool(NamedTuple):
    """A command to time, and its name in the printed table."""

    name: str
    command: list[str]  # INPUT and OUTPUT stand for the two paths
    writes: bool = True
    own_clock: bool = False  # count the seconds that it reports, which leave out its start
    meddle: Callable[[psutil.Process], None] | None = None  # runs on a thread beside the process
    once: bool = False  # it is slow, or runs only for its answer, so it is not repeated


class Figures(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the process and all that it waited for
    peak_mb: float
    caller_share: float
    tasks_run: float


def program(script: str, *arguments: object) -> list[str]:
    """Return the command that runs a script in programs/."""
    return [sys.executable, str(PROGRAMS / script), *map(str, arguments)]


def ours(job: str, *settings: str, name: str = "") -> Tool:
    """Return the tool that runs a job of programs/jobs.py. Each setting is an option of `run`, as NAME=VALUE."""
    return Tool(name or " ".join(["ours", *settings]), program("jobs.py", job, "INPUT", "OUTPUT", *settings))


def peer(name: str, workload: str, script: str = "peers.py") -> Tool:
    """Return the tool that does a workload without mapreduce."""
    return Tool(name, program(script, name, workload, "INPUT", "OUTPUT"), writes=name != "floor")


def polars_peer(workload: str) -> Tool:
    """Return the tool that does a workload in Polars' expressions."""
    return peer("polars", workload, "polars_peers.py")


def ordered_digest(out: Path) -> int:
    """Return a digest of an output's bytes, in order."""
    digest = 0
    for part in sorted(out.glob("part-*")):
        with open(part, "rb") as file:
            while block := file.read(1 << 24):
                digest = zlib.crc32(block, digest)
    return digest


def lines_digest(out: Path) -> int:
    """Return a digest of an output's lines, in any order."""
    digest = 0
    for part in out.glob("part-*"):
        with open(part, "rb") as file:
            digest += sum(hash(line.rstrip(b"\n")) for line in file)
    return digest


def _six_digits(text: str) -> str:
    return f"{float(text) + _NUDGE:.6g}"


def rows_digest(out: Path) -> int:
    """Return a digest of the rows of a JSON Lines output, in any order, with floats to six digits."""
    decode = json.JSONDecoder(parse_float=_six_digits).decode
    digest = 0
    for part in out.glob("part-*"):
        with open(part, encoding="utf-8") as file:
            digest += sum(hash(frozenset(decode(line).items())) for line in file)
    return digest


def _output_files(out: Path) -> list[Path]:
    [path] = out.glob("out*")
    return [file for file in path.rglob("[!_.]*") if file.is_file()] if path.is_dir() else [path]


def table_digest(out: Path, sorted_by: str | None = None) -> tuple:
    """Return a digest of the table in the directory `out`, whose name starts with "out". DuckDB reads it.

    Numbers are compared to four decimal places, whatever their types. Rows may come in any order, unless `sorted_by`
    names a column, whose values must then come in the same order.
    """
    import duckdb

    files = _output_files(out)
    reader = {".csv": "read_csv", ".jsonl": "read_json", ".parquet": "read_parquet"}[files[0].suffix]
    with duckdb.connect() as database:
        database.sql("SET enable_progress_bar = false")
        rows = database.sql(f"FROM {reader}({list(map(str, files))})")
        cells = {}
        for name, kind in zip(rows.columns, rows.types, strict=True):
            if kind.id in _NUMBER_TYPES:
                cells[name] = f'round("{name}"::DOUBLE + {_NUDGE}, 4)'
            else:
                cells[name] = f'"{name}"::VARCHAR'
        names = sorted(cells)
        digest = rows.aggregate(f"count(*), sum(hash({', '.join(cells[name] for name in names)}))").fetchall()
        if sorted_by:
            digest += rows.select(f"hash(row_number() OVER (), {cells[sorted_by]}) AS cell").sum("cell").fetchall()
        return names, digest


def output_digest(out: Path) -> object:
    """Return a digest of what is in the directory `out` under a name that starts with "out": a table, or else lines."""
    from xopen import xopen

    files = _output_files(out)
    if files[0].suffix in (".csv", ".jsonl", ".parquet"):
        return table_digest(out)
    if files[0].suffix == ".xlsx":
        import openpyxl

        with closing(openpyxl.load_workbook(files[0], read_only=True)) as book:
            return hash(tuple(book.active.values))
    digest = 0
    for path in files:
        with xopen(path, "rb", threads=0) as file:
            digest += sum(map(hash, file))
    return digest


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _watch_memory(root: psutil.Process, samples: list[int], ended: threading.Event) -> None:
    while not ended.wait(0.05):
        with suppress(psutil.Error):
            samples.append(sum(process.memory_info().rss for process in [root, *root.children(recursive=True)]))


class Bench:
    """What every suite is given: the command line's options, the inputs, and the means to time tools."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.quick = options.quick or options.tiny
        self.mb = options.mb or self.size(200, tiny=1)
        self.repeats = options.repeats or self.size(3, tiny=1)

    def size(self, full: int, *, tiny: int) -> int:
        """Return `full`, or `tiny` under --tiny."""
        return tiny if self.options.tiny else full

    def selected(self, workloads: Iterable[str], tiny_step: int = 1) -> list[str]:
        """Return the workloads that --only names, or else all of them. --tiny takes one in every `tiny_step`."""
        if self.options.only:
            return [workload for workload in workloads if workload in self.options.only.split(",")]
        return list(workloads)[:: self.size(1, tiny=tiny_step)]

    def input(self, name: str, megabytes: float | None = None) -> Path:
        """Return the path of an input that data.py describes, which is made if it is missing."""
        return data.make(self.options.data.resolve(), name, megabytes or self.mb)

    def time_once(self, tool: Tool, path: Path, out: Path) -> Figures:
        """Run a tool, and exit if it fails. It may report figures by printing lines of NAME=NUMBER."""
        paths = {"INPUT": str(path), "OUTPUT": str(out)}
        command = [paths.get(word, word) for word in tool.command]
        memory_samples = [0]
        ended = threading.Event()
        if not self.options.tiny:
            os.sync()  # so that no tool pays for the writes of the one before
        cpu_before = _children_cpu_seconds()
        began = time.perf_counter()
        process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        threading.Thread(target=_watch_memory, args=(process, memory_samples, ended)).start()
        if tool.meddle:
            threading.Thread(target=tool.meddle, args=(process,)).start()
        printed, errors = process.communicate()
        seconds = time.perf_counter() - began
        ended.set()
        if process.returncode:
            sys.exit(f"{tool.name} failed:\n{errors}")
        reported = dict(line.split("=") for line in printed.splitlines() if "=" in line)
        return Figures(
            seconds=float(reported["job_seconds"]) if tool.own_clock else seconds,
            cpu_seconds=_children_cpu_seconds() - cpu_before,
            peak_mb=max(memory_samples) / 2**20,
            caller_share=float(reported.get("caller_share", 0)),
            tasks_run=float(reported.get("tasks_run", 0)),
        )

    def compare(
        self,
        tools: list[Tool],
        path: Path,
        digest: Callable[[Path], object] = lines_digest,
        repeats: int | None = None,
        check_once: bool = False,
    ) -> dict[str, Figures]:
        """Run the tools in turn, and return each one's median figures. Exit if an answer differs from the first.

        With `check_once`, or with the slow `rows_digest`, only each tool's first answer is checked.
        """
        check_once = check_once or digest is rows_digest
        runs: dict[str, list[Figures]] = {tool.name: [] for tool in tools}
        first_answer = None
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            out = Path(directory, "out")
            for repeat in range(repeats or self.repeats):
                for tool in tools:
                    if repeat and tool.once:
                        continue
                    runs[tool.name].append(self.time_once(tool, path, out))
                    if tool.writes and (repeat == 0 or not check_once):
                        answer = digest(out)
                        if first_answer is None:
                            first_answer = answer
                        if answer != first_answer:
                            sys.exit(f"{tool.name} and {tools[0].name} disagree on {path}")
                    shutil.rmtree(out, ignore_errors=True)
        return {name: medians(figures) for name, figures in runs.items()}


def medians(runs: list[Figures]) -> Figures:
    """Return the median of each figure."""
    return Figures(*map(statistics.median, zip(*runs, strict=True)))


def show(title: str, results: dict[str, Figures], *baselines: str) -> None:
    """Print a table of the results, with each tool's speed relative to the fastest of `baselines`."""
    base = min((name for name in baselines if name in results), key=lambda name: results[name].seconds)
    width = max(12, len(base) + 5)
    print(f"\n{title:<34}{'seconds':>9}{'vs ' + base:>{width}}{'peak MB':>9}")
    for name, figures in results.items():
        ratio = f"{results[base].seconds / figures.seconds:.2f}x"
        print(f"  {name:<32}{figures.seconds:>9.3f}{ratio:>{width}}{figures.peak_mb:>9.0f}", flush=True)

"""The options that every command that runs a job takes, and `Invocation`, which runs a job with them."""

import re
import sys
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import Any

import click

import mapreduce

from .messages import print_skipped

Options = dict[str, Any]  # keyword arguments, as click gives them or as the library takes them
SinkFactory = Callable[..., mapreduce.write.Sink]  # takes a path, and the options of a sink
PairSelector = Callable[[mapreduce.Result], Iterable[tuple[Any, Any]]]

_OPTIONS = [
    click.argument("files", nargs=-1, metavar="FILE..."),
    click.option("-o", "--output", metavar="PATH", help="Write to this path or URL instead of stdout."),
    click.option("--overwrite", is_flag=True, help="Replace an earlier job's output, once this job has succeeded."),
    click.option("--compression", metavar="KIND", help="Compress the output files: gzip, bz2, xz or zstd."),
    click.option("--encoding", default="utf-8", show_default=True, metavar="NAME", help="The input's encoding."),
    click.option(
        "--errors",
        default="strict",
        show_default=True,
        metavar="HOW",
        help="How to handle undecodable bytes: strict, replace, ignore, or surrogateescape to pass them through.",
    ),
    click.option(
        "-m",
        "--mappers",
        "n_mappers",
        type=int,
        metavar="N",
        help="The number of map workers.  [default: usable cores]",
    ),
    click.option(
        "-r",
        "--reducers",
        "n_reducers",
        type=int,
        metavar="N",
        help="The number of reduce partitions.  [default: --mappers]",
    ),
    click.option(
        "--memory",
        metavar="SIZE",
        help="Total memory for buffers, such as 2GB.  [default: a quarter of the memory available]",
    ),
    click.option(
        "--shard-size", metavar="SIZE", help="The amount of input for each map task.  [default: usually 16MB to 64MB]"
    ),
    click.option(
        "--tmp-dir",
        metavar="DIR",
        help="The directory for temporary files. On a cluster, use a shared directory or a bucket.",
    ),
    click.option(
        "--backend",
        metavar="WHERE",
        help="Where tasks run: processes, inline, or a Dask scheduler's address.  [default: processes]",
    ),
    click.option(
        "--max-attempts",
        type=int,
        metavar="N",
        help="The maximum number of attempts for a task that is retried.  [default: 4]",
    ),
    click.option("--task-timeout", type=float, metavar="SECONDS", help="Kill and retry a task that runs this long."),
    click.option(
        "--backup-after", type=float, metavar="SECONDS", help="Start a second copy of a straggler task after this time."
    ),
    click.option("--skip-bad-records", type=int, metavar="N", help="Skip up to N records that fail."),
    click.option("--skip-bad-files", type=int, metavar="N", help="Skip up to N files that cannot be read."),
    click.option("--skipped-output", metavar="FILE", help="List what was skipped in a table, such as rejects.csv."),
    click.option(
        "--resume",
        metavar="DIR",
        help="Checkpoint finished tasks here. Repeat the command to resume an interrupted job.",
    ),
    click.option(
        "--cache", metavar="DIR", help="Cache finished tasks here, so that a later run redoes only what has changed."
    ),
    click.option(
        "--cache-size", metavar="SIZE", help="The cache's size limit. Old results are evicted.  [default: 20GB]"
    ),
    click.option(
        "--depends-on",
        multiple=True,
        metavar="PATH",
        help="For --cache and --resume: a file, directory or glob that the job reads through another program or "
        "compiled code. Can be repeated. Pass '' if there is none.",
    ),
    click.option(
        "--progress/--no-progress", default=None, help="Show progress bars on stderr.  [default: only on a terminal]"
    ),
    click.option("--report", metavar="FILE", help="Write an HTML report of the job."),
]


def job_options(command: Callable[..., object]) -> Callable[..., object]:
    """Decorate a command's function with the shared options, which it should pass to `Invocation`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def unescape_tab(separator: str) -> str:
    r"""Return a tab for the two characters `\t`, which are easier to type, and any other separator as it is."""
    return "\t" if separator == r"\t" else separator


def table_format_of(output: object) -> str | None:
    """Return the format if `mapreduce.run` would take this path for a table in one file, such as out.csv."""
    match = re.search(r"\.(parquet|csv|tsv|jsonl|ndjson|xlsx)(\.(gz|bz2|xz|zst))?$", str(output).lower())
    if match is None:
        return None
    return match[1].replace("ndjson", "jsonl")


class Invocation:
    """Checks the shared options of one command line, sorts them by what takes them, and runs a job with them.

    `options` has the names that click gives them. `has_own_inputs` and `has_own_outputs` say that a job file supplies
    those, so that the command line need not.
    """

    def __init__(self, options: Options, *, has_own_inputs: bool = False, has_own_outputs: bool = False) -> None:
        given = {name: value for name, value in options.items() if value is not None}

        files = list(given.pop("files"))
        if not files and not has_own_inputs and (sys.stdin is None or sys.stdin.isatty()):
            raise click.UsageError("no input: name a file, or - for standard input")
        self.files = files or ["-"]
        self.decoding = {name: given.pop(name) for name in ("encoding", "errors")}  # options of the source
        self.has_custom_decoding = self.decoding != {"encoding": "utf-8", "errors": "strict"}

        output = given.pop("output", "-")
        self.output = None if output == "-" else output  # None stands for stdout
        if self.output is None and sys.stdout is None:
            raise click.UsageError("stdout is closed, and there is no --output")
        self.sink_options = {name: given.pop(name) for name in ("overwrite", "compression") if name in given}
        if "skipped_output" in given:
            has_own_outputs = True
            given["skipped_output"] = _skipped_table(given["skipped_output"], self.sink_options.get("overwrite", False))
        if self.output is None and not has_own_outputs and any(self.sink_options.values()):
            raise click.UsageError("--overwrite and --compression need --output")

        cache_size = given.pop("cache_size", None)
        if cache_size:
            if "cache" not in given:
                raise click.UsageError("--cache-size needs --cache")
            given["cache"] = mapreduce.Cache(given["cache"], cache_size)
        depends_on = given.pop("depends_on")
        if depends_on:
            given["depends_on"] = [path for path in depends_on if path]
        self.run_options = given  # all that is left goes to `mapreduce.run`

    def run(self, make_sink: SinkFactory, select: PairSelector | None = None, /, **job: Any) -> mapreduce.Result:
        """Run a job, and write its pairs to --output, to the job's own `output`, or else to stdout.

        `job` holds arguments of `mapreduce.run`, and the user's options take precedence over them. `select`, if it is
        given, chooses from the finished job's result the pairs that are written.
        """
        sink = None
        if self.output is not None:
            sink = make_sink(self.output, **self.sink_options)
            if select is None:
                job["output"] = sink
            else:
                # A second job will write the selected pairs. It has no text inputs to take `errors` from.
                self._check_writable(sink)
                if isinstance(sink, mapreduce.write.tsv) and self._passes_bytes_through():
                    sink = make_sink(self.output, errors="surrogateescape", **self.sink_options)
        with mapreduce.run(**job | self.run_options) as result:
            pairs = result if select is None else select(result)
            if sink is not None and select is not None:
                _write_pairs(pairs, sink)
            elif "output" not in job:
                _print_pairs(pairs, self._stdout_sink(make_sink))
        print_skipped(result)
        return result

    def _passes_bytes_through(self) -> bool:
        """Return whether undecodable bytes of the input should reach the output unchanged."""
        return bool(self.decoding["errors"] == "surrogateescape")

    def _stdout_sink(self, make_sink: SinkFactory) -> mapreduce.write.Sink:
        """Return a sink that only formats pairs. Its path is never written to."""
        takes_errors = make_sink in (mapreduce.write.tsv, mapreduce.write.lines)
        if takes_errors and self._passes_bytes_through():
            return make_sink("stdout", errors="surrogateescape")
        return make_sink("stdout")

    def _check_writable(self, sink: mapreduce.write.Sink) -> None:
        """Raise now, before the work, if a job over these files could not write to the sink.

        It starts such a job, which checks its output first, and stops it at its first record. Pipes, devices and web
        addresses are left out of its inputs, since a pipe must not be read for this.
        """

        def stop(record: object) -> None:
            raise RuntimeError("the output was accepted")

        inputs: list[mapreduce.read.Source] = [mapreduce.read.items([None])]
        for path in self.files:
            if not re.match("-$|/dev/|https?://", path) and not Path(path).is_fifo():
                inputs.append(mapreduce.read.paths(path))
        with suppress(mapreduce.TaskError, mapreduce.InputError):  # the real job will report a bad input itself
            mapreduce.run(stop, inputs=inputs, output=sink, backend="inline", progress=False)


def _skipped_table(path: str, overwrite: bool) -> mapreduce.write.Sink:
    try:
        return mapreduce.write.table(path, overwrite=overwrite)
    except ValueError:
        raise click.UsageError(f"--skipped-output must be a table file, such as rejects.csv; got {path}") from None


def _write_pairs(pairs: Iterable[tuple[Any, Any]], sink: mapreduce.write.Sink) -> None:
    """Publish pairs through a sink, by a small job in this process."""
    mapreduce.run(lambda _: list(pairs), inputs=mapreduce.read.items([None]), output=sink, backend="inline")


def _print_pairs(pairs: Iterable[tuple[Any, Any]], sink: mapreduce.write.Sink) -> None:
    """Write pairs to stdout, in a sink's format."""
    writer = sink.open(sys.stdout.buffer)
    deque(starmap(writer.write, pairs), maxlen=0)  # a loop over the pairs that runs in C
    writer.close()
    sys.stdout.buffer.flush()

"""The options that all commands take, and running a job with them."""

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

Choice = Callable[[mapreduce.Result], Iterable[tuple[Any, Any]]]

_SKIPS_SHOWN = 10
_ARGUMENT = re.compile(r"`(\w+)(=False|=1|=None)?`|\b(n_mappers|n_reducers|shard_size|skip_bad_\w+|task_timeout)\b")
_SAME_NAME = (
    "cache delimiter encoding errors memory output overwrite report resume shard_size skip_bad_records skip_rows"
)
_FLAGS = {name: "--" + name.replace("_", "-") for name in (*_SAME_NAME.split(), "task_timeout", "tmp_dir")}
_FLAGS |= {
    name: "--" + name.replace("_", "-") for name in ("skip_bad_files", "partition_by", "part_size", "depends_on")
}
_FLAGS |= {name: f"--{name}" for name in ("quote", "escape", "comment", "columns", "names", "key", "value")}
_FLAGS |= {
    "n_mappers": "--mappers",
    "n_reducers": "--reducers",
    "header": "--no-header",
    "side_outputs": "--side-output",
}
_VALUES = {"=1": " 1", "=None": " ''"}
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_OPTIONS = [
    click.argument("files", nargs=-1, metavar="FILE..."),
    click.option("-o", "--output", metavar="PATH", help="Write files to this place or URL, not to stdout."),
    click.option("--overwrite", is_flag=True, help="Replace an earlier job's output, once this job has succeeded."),
    click.option("--compression", metavar="KIND", help="Compress the part files: gzip, bz2, xz or zstd."),
    click.option("--encoding", default="utf-8", show_default=True, metavar="NAME", help="Of the input."),
    click.option(
        "--errors",
        default="strict",
        show_default=True,
        metavar="HOW",
        help="For undecodable bytes: strict, replace, ignore, or surrogateescape to pass them through.",
    ),
    click.option("-m", "--mappers", "n_mappers", type=int, metavar="N", help="Map workers.  [default: usable cores]"),
    click.option("-r", "--reducers", "n_reducers", type=int, metavar="N", help="Partitions.  [default: mappers]"),
    click.option("--memory", metavar="SIZE", help="For all workers' buffers, such as 2GB.  [default: a quarter]"),
    click.option("--shard-size", metavar="SIZE", help="Input for each map task.  [default: up to 64MB]"),
    click.option("--tmp-dir", metavar="DIR", help="Scratch space. On a cluster, a shared directory or a bucket."),
    click.option("--backend", metavar="WHERE", help="processes, inline, or a Dask scheduler's address."),
    click.option("--max-attempts", type=int, metavar="N", help="Tries for a task that loses its worker.  [default: 4]"),
    click.option("--task-timeout", type=float, metavar="SECONDS", help="Kill and retry a task that runs this long."),
    click.option("--backup-after", type=float, metavar="SECONDS", help="Start a second attempt of a task this slow."),
    click.option("--skip-bad-records", type=int, metavar="N", help="Pass over up to N records that fail."),
    click.option("--skip-bad-files", type=int, metavar="N", help="Pass over up to N files that cannot be read."),
    click.option("--resume", metavar="DIR", help="Keep finished tasks here, so the same command goes on after a kill."),
    click.option("--cache", metavar="DIR", help="Keep finished tasks here, and do only the work that has changed."),
    click.option("--cache-size", metavar="SIZE", help="Past this, old work leaves the cache.  [default: 20GB]"),
    click.option(
        "--depends-on",
        multiple=True,
        metavar="PATH",
        help="For --cache and --resume: a file, directory or glob that programs or compiled code read; '' for none.",
    ),
    click.option("--progress/--no-progress", default=None, help="Show bars on stderr.  [default: on a terminal]"),
    click.option("--report", metavar="FILE", help="Write an HTML report of the job."),
]


def job_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def with_tab(mark: str) -> str:
    return "\t" if mark == r"\t" else mark


def format_of(output: Any) -> str | None:
    """If `run` would take this path for one file, such as out.csv."""
    found = re.search(r"\.(parquet|csv|tsv|jsonl|ndjson|xlsx)(\.(gz|bz2|xz|zst))?$", str(output).lower())
    return found and found[1].replace("ndjson", "jsonl")


def with_flags(message: str) -> str:
    """The library's messages name its arguments; here the user needs the flags."""
    first, newline, rest = message.partition("\n")
    flagged = _ARGUMENT.sub(lambda match: _FLAGS.get(match[1] or match[3], match[0]) + _VALUES.get(match[2], ""), first)
    flagged = re.sub(r"Use read\.(parquet|jsonl|csv)", r"Use `mapreduce run` with --format \1", flagged)
    flagged = flagged.replace("use write.jsonl", "use --output-format jsonl")
    flagged = flagged.replace("key=()", "--key ''")
    return flagged + newline + rest


def without_controls(text: str) -> str:
    """It may hold the data's text, which must not steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    click.echo(without_controls(message), err=True)


class Invocation:
    """Takes the shared options, by the names that click gives them."""

    def __init__(self, options: dict[str, Any], has_own_inputs: bool = False, has_own_outputs: bool = False) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        self.files = list(given.pop("files"))
        if not self.files and not has_own_inputs and (sys.stdin is None or sys.stdin.isatty()):
            raise click.UsageError("no input: name a file, or - for standard input")
        self.files = self.files or ["-"]
        self.decoding = {name: given.pop(name) for name in ("encoding", "errors")}
        self.decoding_is_chosen = self.decoding != {"encoding": "utf-8", "errors": "strict"}
        self.output = None if (output := given.pop("output", "-")) == "-" else output
        if self.output is None and sys.stdout is None:
            raise click.UsageError("stdout is closed, and there is no --output")
        self.sink_options = {name: given.pop(name) for name in ("overwrite", "compression") if name in given}
        if self.output is None and not has_own_outputs and any(self.sink_options.values()):
            raise click.UsageError("--overwrite and --compression need --output")
        if size := given.pop("cache_size", None):
            if "cache" not in given:
                raise click.UsageError("--cache-size needs --cache")
            given["cache"] = mapreduce.Cache(given["cache"], size)
        if declared := given.pop("depends_on"):
            given["depends_on"] = [path for path in declared if path]
        self.run_options = given

    def run(
        self, sink: Callable[..., mapreduce.write.Sink], then: Choice | None = None, /, **job: Any
    ) -> mapreduce.Result:
        """The user's options take the place of the job's own. `then` chooses the pairs that are written."""
        output = None if self.output is None else sink(self.output, **self.sink_options)
        if output is not None and then is None:
            job["output"] = output
        elif output is not None:
            self._check(output)
            if isinstance(output, mapreduce.write.tsv) and self.decoding["errors"] == "surrogateescape":
                output = sink(self.output, errors="surrogateescape", **self.sink_options)
        with mapreduce.run(**job | self.run_options) as result:
            pairs = result if then is None else then(result)
            if output is not None and then is not None:
                mapreduce.run(
                    lambda _: list(pairs), inputs=mapreduce.read.items([None]), output=output, backend="inline"
                )
            elif "output" not in job:
                is_text = sink in (mapreduce.write.tsv, mapreduce.write.lines)
                passes_bytes = is_text and self.decoding["errors"] == "surrogateescape"
                _print_pairs(pairs, sink("stdout", **{"errors": "surrogateescape"} if passes_bytes else {}))
        for record in result.skipped[:_SKIPS_SHOWN]:
            say(f"mapreduce: skipped {record.place}: {with_flags(record.reason)}")
        if len(result.skipped) > _SKIPS_SHOWN:
            say(f"mapreduce: skipped {len(result.skipped) - _SKIPS_SHOWN:,} more")
        return result

    def _check(self, output: mapreduce.write.Sink) -> None:
        """Have it refused now if a job over these files could not write it. A pipe must not be read for that."""

        def stop(record: object) -> None:
            raise RuntimeError("the output was accepted")

        kept = [path for path in self.files if not re.match("-$|/dev/|https?://", path) and not Path(path).is_fifo()]
        inputs = [mapreduce.read.items([None]), *[mapreduce.read.paths(path) for path in kept]]
        with suppress(mapreduce.TaskError, mapreduce.InputError):  # the job itself will say what is wrong with those
            mapreduce.run(stop, inputs=inputs, output=output, backend="inline", progress=False)


def _print_pairs(result: Iterable[tuple[Any, Any]], sink: mapreduce.write.Sink) -> None:
    writer = sink.open(sys.stdout.buffer)
    deque(starmap(writer.write, result), maxlen=0)
    writer.close()
    sys.stdout.buffer.flush()


def print_counters(result: mapreduce.Result) -> None:
    for name, amount in sorted(result.counters.items()):
        say(f"{name}\t{amount}")

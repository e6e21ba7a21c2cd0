"""Print the command's messages, in terms of its flags and with nothing in them that could control the terminal."""

import re

import click

import mapreduce

_MAX_SKIPPED_SHOWN = 10

# The library's messages name an argument in backticks, perhaps with a value. A few names also appear bare.
_ARGUMENT = re.compile(r"`(\w+)(=False|=1|=None)?`|\b(n_mappers|n_reducers|shard_size|skip_bad_\w+|task_timeout)\b")
_ARGUMENTS_NAMED_LIKE_FLAGS = (
    "cache columns comment delimiter depends_on encoding errors escape key memory names output overwrite part_size "
    "partition_by quote report resume shard_size skip_bad_files skip_bad_records skip_rows task_timeout tmp_dir value "
    "decimal formats null skipped_output thousands"
)
_RENAMED_FLAGS = {
    "n_mappers": "--mappers",
    "n_reducers": "--reducers",
    "header": "--no-header",
    "side_outputs": "--side-output",
}
_FLAG_VALUES = {"=1": " 1", "=None": " ''"}  # `=False` needs none, as in --no-header

_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def flag_for(name: str) -> str:
    """Return the flag that is spelled like an argument, such as `--part-size` for `part_size`."""
    return "--" + name.replace("_", "-")


_FLAGS = {name: flag_for(name) for name in _ARGUMENTS_NAMED_LIKE_FLAGS.split()} | _RENAMED_FLAGS


def with_flags(message: str) -> str:
    """Rewrite the first line of one of the library's messages, so that it names flags in place of Python arguments."""
    first_line, newline, rest = message.partition("\n")
    first_line = first_line.replace('`overwrite="partitions"`', "--overwrite-partitions")
    first_line = _ARGUMENT.sub(_argument_as_flag, first_line)
    first_line = re.sub(r"Use read\.(parquet|jsonl|csv)", r"Use `mapreduce run` with --format \1", first_line)
    first_line = first_line.replace("use write.jsonl", "use --output-format jsonl")
    first_line = first_line.replace("key=()", "--key ''")
    return first_line + newline + rest


def _argument_as_flag(match: re.Match[str]) -> str:
    quoted_name, value, bare_name = match.groups()
    return _FLAGS.get(quoted_name or bare_name, match[0]) + _FLAG_VALUES.get(value, "")


def escape_controls(text: str) -> str:
    """Escape control characters other than tab and line feed. The text may come from the data."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def print_to_stderr(message: str) -> None:
    """Print a message on stderr, with its control characters escaped."""
    click.echo(escape_controls(message), err=True)


def print_counters(result: mapreduce.Result) -> None:
    """Print a job's counters on stderr, in order of their names."""
    for name, amount in sorted(result.counters.items()):
        print_to_stderr(f"{name}\t{amount}")


def print_skipped(result: mapreduce.Result) -> None:
    """Print the first few records that a job skipped on stderr, and then how many more there are."""
    for record in result.skipped[:_MAX_SKIPPED_SHOWN]:
        print_to_stderr(f"mapreduce: skipped {record.place}: {with_flags(record.reason)}")
    if len(result.skipped) > _MAX_SKIPPED_SHOWN:
        print_to_stderr(f"mapreduce: skipped {len(result.skipped) - _MAX_SKIPPED_SHOWN:,} more")

"""The entry point of the command. It gathers the subcommands, and turns errors into a message and an exit status."""

import os
import signal
import sys
import warnings
from typing import NoReturn

import click

import mapreduce

from . import cache_command, run_command, stream_command, text_commands
from .messages import print_to_stderr, with_flags

_ERROR_STATUS = 2  # as for grep, whose 1 means that nothing matched


def _show_version(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    """Print the version, and whether the shuffle is compiled. An empty job shows that, and warns of why it is not."""
    if not wanted:
        return
    with warnings.catch_warnings(record=True, action="always", category=RuntimeWarning) as caught:
        result = mapreduce.run(print, inputs=mapreduce.read.items([]), backend="inline")
    shuffle = "compiled shuffle" if result.stats.compiled else "plain Python shuffle"
    lines = [f"mapreduce {mapreduce.__version__} ({shuffle})"]
    lines += [str(warning.message) for warning in caught]
    click.echo("\n".join(lines))
    context.exit()


class _CommandGroup(click.Group):
    """Runs a subcommand, and ends quietly if the reader of stdout has gone, as in `mapreduce sort | head`."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            status = super().invoke(ctx)
        except BrokenPipeError:  # click would give this the status of a failure
            _discard_stdout()
            return 128 + signal.SIGPIPE
        try:
            if sys.stdout is not None:
                sys.stdout.flush()
        except OSError:  # the job has published its output, and only what its tasks printed is lost
            _discard_stdout()
        return status


def _discard_stdout() -> None:
    """Send what is left in stdout's buffer nowhere, or Python's flush at exit would complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(
    cls=_CommandGroup,
    commands=[
        text_commands.wordcount,
        text_commands.grep,
        text_commands.sort,
        run_command.run,
        stream_command.stream,
        cache_command.cache,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version, and whether the compiled shuffle is in use.",
)
def cli() -> None:
    """Run map and reduce over files, on every core.

    FILE is a file, directory, glob or URL, or - for standard input. gzip, bz2, xz and zstd are
    decompressed, and a .tar or .zip file is read as a directory. Results go to stdout, or with -o to files.
    """


def _fail(message: str) -> NoReturn:
    print_to_stderr(f"mapreduce: {message}")
    sys.exit(_ERROR_STATUS)


def main() -> NoReturn:
    """Run the command line in `sys.argv`, and exit. Errors and warnings are printed with no traceback of ours."""
    warnings.formatwarning = lambda message, *rest, **named: f"{message}\n"
    try:
        sys.exit(cli.main(prog_name="mapreduce", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(_ERROR_STATUS)
    except click.UsageError as error:
        _fail(f"{error.format_message().rstrip('.')} (see --help)")
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except (mapreduce.MapReduceError, TypeError, ValueError, ImportError, OSError) as error:
        _fail(with_flags(str(error)))

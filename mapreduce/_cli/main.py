"""The command's entry point: errors as one line, and the exit status."""

import os
import signal
import sys
import warnings
from typing import NoReturn

import click

import mapreduce

from . import cache_command, run_command, text_commands
from .job_options import say, with_flags

_TROUBLE = 2  # as for grep, whose 1 means that nothing matched


def _show_version(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    if wanted:
        with warnings.catch_warnings(record=True, action="always", category=RuntimeWarning) as said:
            empty = mapreduce.run(print, inputs=mapreduce.read.items([]), backend="inline")
        shuffle = "compiled shuffle" if empty.stats.compiled else "plain Python shuffle"
        click.echo("\n".join([f"mapreduce {mapreduce.__version__} ({shuffle})", *(str(it.message) for it in said)]))
        context.exit()


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            status = super().invoke(ctx)
        except BrokenPipeError:  # before click sees it, and gives the status of a failure
            _discard_stdout()
            return 128 + signal.SIGPIPE
        try:
            if sys.stdout is not None:
                sys.stdout.flush()
        except OSError:  # what is left is the tasks' prints, of a job that has published its output
            _discard_stdout()
        return status


def _discard_stdout() -> None:
    """Send what is left in stdout's buffer nowhere, or Python's flush at exit would complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(
    cls=_Commands,
    commands=[
        text_commands.wordcount,
        text_commands.grep,
        text_commands.sort,
        run_command.run,
        text_commands.stream,
        cache_command.cache,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.option(
    "--version", is_flag=True, is_eager=True, expose_value=False, callback=_show_version, help="Show the version."
)
def cli() -> None:
    """Run map and reduce over files, on every core.

    FILE is a file, directory, glob or URL, or - for standard input. gzip, bz2, xz and zstd are
    decompressed, and a .tar or .zip file is read as a directory. Results go to stdout, or with -o to files.
    """


def _fail(message: str) -> NoReturn:
    say(f"mapreduce: {message}")
    sys.exit(_TROUBLE)


def main() -> NoReturn:
    warnings.formatwarning = lambda message, *rest, **named: f"{message}\n"
    try:
        sys.exit(cli.main(prog_name="mapreduce", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(_TROUBLE)
    except click.UsageError as error:
        _fail(f"{error.format_message().rstrip('.')} (see --help)")
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except (mapreduce.MapReduceError, TypeError, ValueError, ImportError, OSError) as error:
        _fail(with_flags(str(error)))

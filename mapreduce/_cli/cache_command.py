"""The command `mapreduce cache`, which lists or clears what a cache holds."""

import time

import click

import mapreduce

from .messages import escape_controls, print_to_stderr


@click.command()
@click.argument("directory", metavar="DIR")
@click.option("--clear", is_flag=True, help="Delete all cached results. Other files in DIR are kept.")
def cache(directory: str, clear: bool) -> None:
    """List the jobs in a cache, or clear it.

    Prints one line for each job, most recent first. Several jobs can share the same cached tasks.
    """
    store = mapreduce.Cache(directory)
    if clear:
        store.clear()
        print_to_stderr(f"mapreduce: the cache in {directory} is empty")
        return
    click.echo(f"{'last run':<18}{'tasks':>8}{'MB':>10}  job")
    for usage in store.usage():
        last_run = ""
        if usage.last_run:
            last_run = time.strftime("%Y-%m-%d %H:%M", time.localtime(usage.last_run))
        job = escape_controls(usage.job or "no longer used")
        click.echo(f"{last_run:<18}{usage.tasks:>8,}{usage.bytes / 2**20:>10,.1f}  {job}")

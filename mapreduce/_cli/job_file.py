"""Load the file that `mapreduce run` is given."""

import ast
import functools
import os
import runpy
import sys
import traceback
from collections.abc import Callable
from typing import Any

import click

from mapreduce import Result, TaskError, read, write

_JOB_NAMES = ("map", "reduce", "combine", "partitioner", "setup", "sort_values", "retry_on")
_NEAR_MISSES = {"mapper": "map", "reducer": "reduce", "combiner": "combine", "SORT_VALUES": "sort_values"}
_HOOKS = {f"{step}_{hook}" for step in ("mapper", "combiner", "reducer") for hook in ("init", "final")}


def load(path: str) -> dict[str, Any]:
    """The arguments of `run` that it defines."""
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    sys.argv = [path]  # the command's arguments are not the file's
    try:
        defined = runpy.run_path(path, run_name="__mapreduce_job__")
    except Exception as error:
        if str(error).startswith("no inputs"):
            raise click.UsageError(f"{path} calls run() itself; start it with python") from None
        report = traceback.TracebackException.from_exception(error)
        first = next((n for n, frame in enumerate(report.stack) if frame.filename == path), len(report.stack))
        del report.stack[:first]
        raise TaskError(f"{path} did not load:\n{''.join(report.format()).rstrip()}") from None
    job = {name: defined[name] for name in _JOB_NAMES if defined.get(name, functools.reduce) is not functools.reduce}
    _check_nothing_is_ignored(path, defined, job)
    for name, meant in (("outputs", "output"), ("input", "inputs"), ("side_output", "side_outputs")):
        if meant not in defined and _PLACES[meant](defined.get(name)) and name not in _names_used(path):
            raise click.UsageError(f"{path} defines {name}, which must be named {meant}")
    if "map" not in job:
        raise click.UsageError(f"{path} defines no function named map")
    return job | {name: defined[name] for name, is_one in _PLACES.items() if is_one(defined.get(name))}


def is_paths(given: Any) -> bool:
    return _all_are(given, str | os.PathLike)


def _all_are(given: Any, kinds: Any) -> bool:
    listed = given if isinstance(given, list | tuple) else [given]
    return bool(listed) and all(isinstance(item, kinds) for item in listed)


def _are_inputs(given: Any) -> bool:
    if isinstance(given, dict):
        return bool(given) and all(map(_are_inputs, given.values()))
    return _all_are(given, str | os.PathLike | read.Source | Result)


# Anything else under one of these names is the file's own business.
_PLACES: dict[str, Callable[[Any], bool]] = {
    "inputs": _are_inputs,
    "output": lambda given: isinstance(given, str | os.PathLike | write.Sink) and given != "",
    "side_outputs": lambda given: isinstance(given, dict),
}


def _check_nothing_is_ignored(path: str, defined: dict[str, Any], job: dict[str, Any]) -> None:
    """mrjob's names are fine for helpers, which the file then calls itself."""
    for name in sorted(defined.keys() & (_NEAR_MISSES.keys() | _HOOKS)):
        if name in _NEAR_MISSES and _NEAR_MISSES[name] not in job and (callable(defined[name]) or name.isupper()):
            raise click.UsageError(f"{path} defines {name}, which must be named {_NEAR_MISSES[name]}")
        if callable(defined[name]) and name not in _names_used(path):
            advice = "Remove it" if name in _NEAR_MISSES else "Use setup, or context().on_finish"
            raise click.UsageError(f"{path} defines {name}, which nothing would call. {advice}")


def _names_used(path: str) -> set[str]:
    with open(path, "rb") as file:
        nodes = ast.walk(ast.parse(file.read()))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}

"""Load the Python file that `mapreduce run` is given, and catch the mistakes that would leave part of it unused."""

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

_FUNCTION_ARGUMENTS = ("map", "reduce", "combine", "partitioner", "setup", "sort_values", "retry_on")
# These are mrjob's names, with ours for the same things, and mrjob's hooks, which nothing here calls.
_MRJOB_NAMES = {"mapper": "map", "reducer": "reduce", "combiner": "combine", "SORT_VALUES": "sort_values"}
_MRJOB_HOOKS = {f"{step}_{hook}" for step in ("mapper", "combiner", "reducer") for hook in ("init", "final")}
_MISSPELLINGS = {"outputs": "output", "input": "inputs", "side_output": "side_outputs"}


def load(path: str) -> dict[str, Any]:
    """Execute a job file, and return the arguments of `mapreduce.run` that it defines."""
    namespace = _execute(path)
    arguments = {}
    for name in _FUNCTION_ARGUMENTS:
        if name in namespace and namespace[name] is not functools.reduce:  # importing that defines no reduce
            arguments[name] = namespace[name]
    _check_mrjob_names(path, namespace, arguments)
    _check_misspellings(path, namespace)
    if "map" not in arguments:
        raise click.UsageError(f"{path} defines no function named map")
    for name, is_valid in _IO_ARGUMENTS.items():
        if is_valid(namespace.get(name)):
            arguments[name] = namespace[name]
    return arguments


def _execute(path: str) -> dict[str, Any]:
    """Run the file as Python would run a script, but not as `__main__`, and return its globals."""
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    sys.argv = [path]  # the command's arguments are not the file's
    try:
        return runpy.run_path(path, run_name="__mapreduce_job__")
    except Exception as error:
        if str(error).startswith("no inputs"):  # `run` looked for its inputs in the empty sys.argv
            raise click.UsageError(f"{path} calls run() itself; start it with python") from None
        raise TaskError(f"{path} did not load:\n{_format_traceback(error, path)}") from None


def _format_traceback(error: Exception, path: str) -> str:
    """Format an error without the frames that come before the job file's first."""
    report = traceback.TracebackException.from_exception(error)
    while report.stack and report.stack[0].filename != path:
        del report.stack[0]
    return "".join(report.format()).rstrip()


def is_paths(given: object) -> bool:
    """Return whether this is a path, or a list or tuple of one or more paths."""
    return _is_one_or_more(given, (str, os.PathLike))


def _is_one_or_more(given: object, types: tuple[type, ...]) -> bool:
    items = given if isinstance(given, list | tuple) else [given]
    return bool(items) and all(isinstance(item, types) for item in items)


def _is_inputs(given: object) -> bool:
    if isinstance(given, dict):
        return bool(given) and all(map(_is_inputs, given.values()))
    return _is_one_or_more(given, (str, os.PathLike, read.Source, Result))


def _is_output(given: object) -> bool:
    return isinstance(given, str | os.PathLike | write.Sink) and given != ""


def _is_side_outputs(given: object) -> bool:
    return isinstance(given, dict)


# A global with one of these names is an argument only if it passes the test. Otherwise it is an ordinary variable.
_IO_ARGUMENTS: dict[str, Callable[[object], bool]] = {
    "inputs": _is_inputs,
    "output": _is_output,
    "side_outputs": _is_side_outputs,
}


def _check_mrjob_names(path: str, namespace: dict[str, Any], arguments: dict[str, Any]) -> None:
    """Raise if the file defines one of mrjob's names to no effect. A helper that the file calls may have one."""
    for name in sorted(namespace.keys() & (_MRJOB_NAMES.keys() | _MRJOB_HOOKS)):
        is_function = callable(namespace[name])
        our_name = _MRJOB_NAMES.get(name)
        if our_name and our_name not in arguments and (is_function or name.isupper()):
            raise click.UsageError(f"{path} defines {name}, which must be named {our_name}")
        if is_function and name not in _names_used(path):
            advice = "Remove it" if our_name else "Use setup, or context().on_finish"
            raise click.UsageError(f"{path} defines {name}, which nothing would call. {advice}")


def _check_misspellings(path: str, namespace: dict[str, Any]) -> None:
    """Raise if an unused global, such as `outputs`, looks like an argument that the file lacks, such as `output`."""
    for name, intended in _MISSPELLINGS.items():
        is_valid = _IO_ARGUMENTS[intended]
        if intended not in namespace and is_valid(namespace.get(name)) and name not in _names_used(path):
            raise click.UsageError(f"{path} defines {name}, which must be named {intended}")


def _names_used(path: str) -> set[str]:
    """Return the names whose values the file's code reads."""
    with open(path, "rb") as file:
        nodes = ast.walk(ast.parse(file.read()))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}

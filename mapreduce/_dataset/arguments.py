"""Check what a `Dataset` and its steps are given, so that a mistake fails where it is written."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .. import _checks
from .._api import checks
from .._api.inputs import check_sources
from .._api.options import check_options
from .._api.run import run
from .._encoding.misuse import short_repr
from .._plan.job import MAX_CONCURRENCY
from .._shuffle.aggregates import AnyAggregate
from ..read import items
from ..read._frames import is_frame
from ..read._source import Source
from .steps import Function, Key, Node, SortKey

if TYPE_CHECKING:
    from ..write import Sink

_PLANNED = ("map", "reduce", "partitioner", "inputs", "output", "combine", "sort_values")
_PREVENTING_FAILURES = ("skip_bad_records", "skip_bad_files", "retry_on", "side_outputs")
_DEFAULTS: dict[str, Any] = dict.fromkeys(["reduce", "n_mappers", "n_reducers", "partitioner"]) | dict(
    run.__kwdefaults__ or {}
)


def run_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return all arguments of `run` for a job with these options. Its map is a placeholder."""
    return _DEFAULTS | {"map": lambda record: None, "inputs": items(())} | dict(options)


def check_dataset_options(options: Mapping[str, Any]) -> None:
    """Raise for an option that `run` lacks or would refuse, or that the planner sets."""
    for name in options:
        if name in _PLANNED or name not in _DEFAULTS:
            known = ", ".join(sorted(_DEFAULTS.keys() - set(_PLANNED)))
            raise TypeError(f"Dataset has no option {name!r}; it has {known}")
    check_options(run_arguments(options))


def check_new_setup(node: Node, options: Mapping[str, Any], new_options: Mapping[str, Any]) -> None:
    """Raise if a Dataset's new options would take its `setup` from steps that have yet to run."""
    setup = options.get("setup")
    if setup is not None and new_options.get("setup", setup) != setup and _has_functions(node):
        raise ValueError(
            "this Dataset already has a different `setup`, and a pipeline has only one, so its earlier steps would get "
            "the new one. Call materialize() on it first, or use one `setup` that returns what all the steps need"
        )


def check_ignored_options(method: str, options: Mapping[str, Any], node: Node, ignored: Mapping[str, Any]) -> set[str]:
    """Check the `ignored` options of a later Dataset, whose node runs with the first Dataset's `options`.

    Raise if its steps would lose their `setup`, or it an output. Return the names of those that may explain a failure.
    """
    if _path_of(ignored.get("skipped_output")) not in (None, _path_of(options.get("skipped_output"))):
        raise ValueError(f"{method}() uses only the options of the first Dataset, so give `skipped_output` to that one")
    setup = ignored.get("setup")
    if setup is not None and setup != options.get("setup") and _has_functions(node):
        raise ValueError(
            f"{method}() uses only the options of the first Dataset, and a later Dataset has a `setup` that the first "
            "lacks. Give both the same `setup`, which returns what all steps need, or call materialize() on the later "
            "one"
        )
    return {name for name in _PREVENTING_FAILURES if ignored.get(name) and ignored[name] != options.get(name)}


def _path_of(output: Any) -> str | None:
    return None if output is None else os.fspath(getattr(output, "directory", output))


def _has_functions(last: Node) -> bool:
    """Return whether any step up to a node runs the user's code."""
    from .fields import has_function
    from .planner import in_order

    return any(has_function(node.step) for node in in_order([last]))


def check_job_input(options: Mapping[str, Any]) -> None:
    """Raise if a Dataset with these options gives more than rows, which is all that a job takes from an input."""
    for name in ("skip_bad_records", "skip_bad_files", "side_outputs"):
        if options.get(name):
            raise ValueError(
                f"a Dataset with `{name}` cannot be a job's input, since the job would take only its rows. Pass "
                "dataset.materialize(), which writes the side outputs and has the Dataset's `skipped` and `counters`"
            )


def check_source(source: object) -> tuple[Source, ...]:
    """Return the sources for what a Dataset reads."""
    if source is None or isinstance(source, Mapping):
        raise TypeError(
            f"a Dataset reads paths, a source from `read`, a Result or a data frame, not {short_repr(source)}; "
            "use read.items() for data in memory"
        )
    if isinstance(source, list | tuple) and any(hasattr(each, "materialize") for each in source):
        raise TypeError("to read several Datasets one after another, use concat()")
    return check_sources(items(source) if is_frame(source) else source)[1]


def check_function(method: str, function: Any, form: str, concurrency: object) -> Function:
    """Return the function of a step, which may be async, and takes the one argument that `form` names."""
    from inspect import isasyncgenfunction, isgeneratorfunction

    if not callable(function):
        raise TypeError(f"{method}() takes a function of the {form}, not {short_repr(function)}")
    checks.check_function("function", function, {1: form})
    if method in ("map", "filter", "assign") and (isgeneratorfunction(function) or isasyncgenfunction(function)):
        raise TypeError(f"the function of {method}() must return a value, but it yields. To yield rows, use flat_map()")
    at_once = _checks.count("concurrency", concurrency)
    if at_once is not None and at_once > MAX_CONCURRENCY:
        raise ValueError(f"concurrency may be at most {MAX_CONCURRENCY:,}")
    return Function(function, is_async=_is_async(function), concurrency=at_once)


def _is_async(function: Any) -> bool:
    """Return whether a function is async, or wraps one that is."""
    return checks.is_async(function) or (hasattr(function, "__wrapped__") and _is_async(function.__wrapped__))


def check_key(method: str, key: Any) -> Key:
    """Return a key, which is the name or the index of a field, or a function of the row."""
    if isinstance(key, SortKey):
        raise TypeError(f"desc() is for sort() and `sort_by`, not for {method}()")
    if isinstance(key, str) or type(key) is int:
        return str.__str__(key) if isinstance(key, str) else key
    if not callable(key):
        advice = "; give several keys as separate arguments" if isinstance(key, list | tuple) else ""
        raise TypeError(f"a key of {method}() is a field's name or a function, not {short_repr(key)}{advice}")
    checks.check_function("key", key, {1: "row"})
    return Function(key)


def check_sort_keys(method: str, keys: Iterable[object]) -> tuple[SortKey, ...]:
    """Return keys to sort by, of which some may come from `desc`."""
    return tuple(key if isinstance(key, SortKey) else SortKey(check_key(method, key)) for key in keys)


def name_of_key(key: Key) -> str:
    """Return the name that a group's row gives a key which the user has not named."""
    if isinstance(key, str):
        return key
    name = getattr(key.call, "__name__", "") if isinstance(key, Function) else ""
    return name if name.isidentifier() else "key"


def check_aggregates(aggregates: Mapping[str, Any]) -> tuple[tuple[str, AnyAggregate], ...]:
    """Return the aggregates of `agg`, each after its name."""
    if not aggregates:
        raise TypeError("agg() needs an aggregate with a name, as in agg(n=agg.count())")
    for name, aggregate in aggregates.items():
        if not isinstance(aggregate, AnyAggregate):
            raise TypeError(f"`{name}` must be an aggregate, such as agg.sum('amount'), not {short_repr(aggregate)}")
    return tuple(aggregates.items())


def check_distinct_names(method: str, names: Sequence[str]) -> None:
    """Raise if a step's rows would have a field twice."""
    for index, name in enumerate(names):
        if name in names[:index]:
            raise ValueError(f"{method}() would give two fields the name {name!r}; name one otherwise, as in other=...")


def check_join_keys(on: object) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the names of a join's keys on the left, and on the right."""
    left: Sequence[Any] = list(on) if isinstance(on, Mapping | list | tuple) else [on]
    right = list(on.values()) if isinstance(on, Mapping) else left
    if not left or not all(isinstance(name, str) for name in (*left, *right)):
        raise TypeError(
            f"`on` must be a field's name, a list of names, or a dict of left to right names; got {short_repr(on)}. "
            "To join on a computed key, assign() it first"
        )
    return tuple(left), tuple(right)


def refuse_sink_options(method: str, options: Mapping[str, object]) -> None:
    """Raise if an action that writes is given options, which belong to its sinks."""
    if options:
        given = ", ".join(f"{name}={short_repr(value)}" for name, value in options.items())
        raise TypeError(
            f"{method}() takes no options. Those of an output go to its sink: give write.table(path, {given}) "
            "in place of the path, with `from mapreduce import write`"
        )


def check_output(output: object) -> "Sink":
    """Return the sink that writes rows to an output. Rows have no keys, so a sink of pairs becomes a table."""
    from .. import write
    from .._api.outputs import as_sink

    if isinstance(output, str | os.PathLike):
        try:
            return write.table(output)
        except ValueError as error:
            raise ValueError(f"{error}. A directory is written by write.table(path, format) or write.lines") from None
    sink = as_sink("an output", output)
    formats: dict[type, str] = {write.jsonl: "jsonl", write.tsv: "tsv", write.parquet: "parquet"}
    if type(sink) not in formats:
        return sink
    from .._compression import compressors

    compression = getattr(sink, "_compression", None) or compressors.by_name(sink.name)
    table = write.table(sink.directory, formats[type(sink)], overwrite=sink.overwrite, compression=compression)
    table.name = sink.name
    return table

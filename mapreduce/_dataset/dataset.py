"""The public `Dataset` class, with `desc` and `write_all`."""

import os
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Generic, TypedDict, TypeVar, Unpack, get_args, overload

from .. import _checks, agg
from .._api import checks
from .._encoding import tags
from .._shuffle.aggregates import Aggregator, AnyAggregate
from ..errors import how_to_install
from ..read._stored import SourceProvider
from . import arguments, steps
from .steps import How, Node, SortKey

if TYPE_CHECKING:
    from distributed import Client

    from .._api.cache import Cache
    from .._api.pool import Pool
    from .._api.result import Result
    from .._plan.outcomes import Skipped
    from .._report.status import Status
    from ..read import Source
    from ..write import Sink
    from ..write._table.in_memory import StagedTable
    from .execution import Finished

T = TypeVar("T", covariant=True)
U = TypeVar("U")
Row = dict[str, Any]
Path = str | os.PathLike[str]
KeyOf = str | int | Callable[[U], Any]  # a field's name or index, or a function of the row


class DatasetOptions(TypedDict, total=False):
    """The options of `run` that concern execution."""

    n_mappers: int | None
    n_reducers: int | None
    side_outputs: "Mapping[str, Path | Sink] | None"
    setup: Callable[[], Any] | None
    concurrency: int | None
    memory: int | str | None
    shard_size: int | str | None
    flush_interval: float | None
    tmp_dir: Path | None
    max_attempts: int
    retry_on: type[BaseException] | tuple[type[BaseException], ...]
    task_timeout: float | None
    backup_after: float | None
    skip_bad_records: int
    skip_bad_files: int
    resume: Path | None
    cache: "Path | Cache | None"
    depends_on: Iterable[Path] | None
    backend: "str | Pool | Client"
    progress: "Callable[[Status], object] | bool | None"
    report: Path | None
    name: str | None


def desc(key: str | int | Callable[[Any], Any]) -> SortKey:
    """Mark a key of `sort` or `sort_by` as descending. None still comes last."""
    return SortKey(arguments.check_key("desc", key), is_descending=True)


class Dataset(SourceProvider, Generic[T]):
    """A lazy chain of steps over rows, which are usually dicts. A step returns a new Dataset, and an action runs it.

    >>> from mapreduce import Dataset, agg, desc, read
    >>> words = Dataset(read.items(["to be or", "not to be"]), backend="inline").flat_map(str.split)
    >>> words.group_by(word=lambda word: word).agg(n=agg.count()).sort(desc("n")).head(2)
    [{'word': 'be', 'n': 2}, {'word': 'to', 'n': 2}]

    `source` is what `run` takes as `inputs`, or a data frame. The options are those of `run` that concern execution.
    The rows and their order are the same for any workers, `memory` and `shard_size`. docs/dataset.md has the rules.
    """

    @overload
    def __init__(self: "Dataset[str]", source: Path, **options: Unpack[DatasetOptions]) -> None: ...
    @overload
    def __init__(self: "Dataset[Any]", source: object, **options: Unpack[DatasetOptions]) -> None: ...
    def __init__(self, source: object, **options: Unpack[DatasetOptions]) -> None:
        self._options: dict[str, Any] = dict(options)
        if isinstance(options.get("depends_on"), Iterator):  # each job reads it
            self._options["depends_on"] = list(self._options["depends_on"])
        arguments.check_dataset_options(self._options)
        if isinstance(source, Dataset):
            self._node: Node = source._node
            self._options = source._options | self._options
        else:
            self._node = Node(steps.Read(arguments.check_source(source)))

    _finished: "Finished | None" = None  # of a Dataset that `materialize` made
    _staged_table: "StagedTable | None" = None

    def _then(self, step: steps.Step, *others: "Dataset[Any]") -> "Dataset[Any]":
        return self._of(Node(step, self._node, *(other._node for other in others)), self._options)

    @staticmethod
    def _of(node: Node, options: dict[str, Any]) -> "Dataset[Any]":
        dataset: Dataset[Any] = object.__new__(Dataset)
        dataset._node, dataset._options = node, options
        return dataset

    def _function(self, method: str, function: object, concurrency: int | None, form: str = "row") -> steps.Function:
        if concurrency is None:
            concurrency = self._options.get("concurrency")
        return arguments.check_function(method, function, form, concurrency)

    # Steps.

    @overload
    def map(self, function: Callable[[T], Awaitable[U]], *, concurrency: int | None = None) -> "Dataset[U]": ...
    @overload
    def map(self, function: Callable[[T], U], *, concurrency: int | None = None) -> "Dataset[U]": ...
    def map(self, function: Callable[[T], Any], *, concurrency: int | None = None) -> "Dataset[Any]":
        """Replace each row with `function(row)`."""
        return self._then(steps.Map(self._function("map", function, concurrency)))

    def filter(self, function: Callable[[T], object], *, concurrency: int | None = None) -> "Dataset[T]":
        """Keep the rows for which `function(row)` is true."""
        return self._then(steps.Filter(self._function("filter", function, concurrency)))

    def flat_map(
        self,
        function: Callable[[T], Iterable[U] | AsyncIterable[U] | Awaitable[Iterable[U] | None] | None],
        *,
        concurrency: int | None = None,
    ) -> "Dataset[U]":
        """Replace each row with all that `function(row)` yields or lists."""
        return self._then(steps.FlatMap(self._function("flat_map", function, concurrency)))

    def map_batches(
        self,
        function: Callable[[list[T]], Iterable[U] | AsyncIterable[U] | Awaitable[Iterable[U] | None] | None],
        size: int,
        *,
        concurrency: int | None = None,
    ) -> "Dataset[U]":
        """Call `function` on lists of up to `size` rows, and give all that it yields or lists."""
        checked = self._function("map_batches", function, concurrency, "rows")
        return self._then(steps.MapBatches(checked, _checks.required_count("size", size, 1)))

    def assign(self, /, **functions: Callable[[T], Any]) -> "Dataset[Row]":
        """Add a field to each row for each function, or replace the field. A function sees those before it."""
        if not functions:
            raise TypeError("assign() needs a function with a name, as in assign(total=lambda row: ...)")
        dataset: Dataset[Any] = self
        for name, function in functions.items():
            dataset = dataset._then(steps.Assign(self._function("assign", function, None), name))
        return dataset

    def select(self, /, *names: str, **renamed: str | int) -> "Dataset[Row]":
        """Keep only these fields, in this order. `new="old"` renames one."""
        pairs = [*zip(names, names, strict=True), *renamed.items()]
        if not pairs or not all(isinstance(new, str) and type(old) in (str, int) for new, old in pairs):
            raise TypeError('select() takes the names of fields, as in select("id", new="old"); assign() computes one')
        arguments.check_distinct_names("select", [new for new, _ in pairs])
        return self._then(steps.Select(tuple(pairs)))

    def group_by(self, /, *keys: KeyOf[T], **named_keys: KeyOf[T]) -> "Groups[T]":
        """Group the rows by these keys, for `agg` or `map_groups`. `name=function` names a computed key."""
        unnamed = [arguments.check_key("group_by", key) for key in keys]
        named = [(arguments.name_of_key(key), key) for key in unnamed]
        named += [(name, arguments.check_key("group_by", key)) for name, key in named_keys.items()]
        if not named:
            raise TypeError("group_by() needs a key; for one group of all rows, call agg() on the Dataset")
        return Groups(self, tuple(named))

    def join(
        self,
        other: "Dataset[Any] | Source | Any",
        on: str | Sequence[str] | Mapping[str, str],
        how: How = "inner",
        broadcast: bool = False,
        suffix: str | None = None,
    ) -> "Dataset[Row]":
        """Merge each row with the rows of `other` that have the same key. None matches nothing.

        `on` is a name, a list of names, or a dict of left to right names. `suffix` is added to the name of a right
        field that the left row has too. Rows come in the order of their keys. With `broadcast`, every worker holds
        `other` in memory, and the rows keep their order.
        """
        if how not in get_args(How):
            advice = ". For a right join, swap the sides" if str(how) == "right" else ""
            raise ValueError(f"`how` must be one of {', '.join(get_args(How))}, not {how!r}{advice}")
        _checks.flag("broadcast", broadcast)
        if broadcast and how == "full":
            raise ValueError("a full join cannot be broadcast, since no worker sees which right rows have no match")
        if suffix is not None and not (isinstance(suffix, str) and suffix):
            raise TypeError(f"suffix must be text, such as '_right', not {suffix!r}")
        left_on, right_on = arguments.check_join_keys(on)
        return self._then(steps.Join(left_on, right_on, how, suffix, broadcast), _as_dataset(other))

    def sort(self, *keys: KeyOf[T] | SortKey) -> "Dataset[T]":
        """Order the rows by these keys, or by their own values. Equal rows keep their order, and None comes last."""
        return self._then(steps.Sort(arguments.check_sort_keys("sort", keys)))

    def limit(self, n: int) -> "Dataset[T]":
        """Keep the first `n` rows."""
        return self._then(steps.Limit(_checks.required_count("n", n, 0)))

    def distinct(self, *keys: KeyOf[T]) -> "Dataset[T]":
        """Keep the first row with each key, or the first of equal rows. The rows keep their order."""
        return self._then(steps.Distinct(tuple(arguments.check_key("distinct", key) for key in keys)))

    def shuffle(self, seed: int) -> "Dataset[T]":
        """Put the rows in a random order, which depends only on the seed and on the number of rows."""
        if type(seed) is not int:
            raise TypeError(f"seed must be an int, not {seed!r}")
        return self._then(steps.Shuffle(seed))

    def concat(self, *others: "Dataset[U] | Source") -> "Dataset[T | U]":
        """Give these rows, and then those of each of the others."""
        return self._then(steps.Concat(), *map(_as_dataset, others))

    # Actions.

    def _run(self, *, publishes: bool = False) -> "Finished":
        from .execution import execute

        return self._finished or execute([(self._node, None)], self._options, publishes=publishes)

    def __iter__(self) -> Iterator[T]:
        rows = self._run().rows
        assert rows is not None
        return (row for _, row in rows.read_pairs())

    def _as_source(self) -> "Source":
        """Run the steps, and return the source through which an ordinary job reads the rows."""
        from .stored import StoredSource

        rows = self._run().rows
        assert rows is not None
        return StoredSource(rows)

    def head(self, n: int = 5) -> list[T]:
        """Return the first `n` rows. It stops reading as soon as they are known."""
        return list(self.limit(n))

    def count(self) -> int:
        """Return the number of rows."""
        if self._finished is not None and self._finished.rows is not None:
            return self._finished.rows.length
        if isinstance(self._node.step, steps.Read) and not self._options.get("skip_bad_files"):
            from .headers import count_in_footers

            if (total := count_in_footers(self._node.step.sources)) is not None:
                return total
        return int(self.agg(count=agg.count())["count"])

    def agg(self, /, **aggregates: AnyAggregate) -> Row:
        """Return a dict with the result of each aggregate for all rows together."""
        rows: list[Row] = list(self._then(steps.Aggregate((), arguments.check_aggregates(aggregates))))
        return rows[0] if rows else {name: _result_for_no_rows(each) for name, each in aggregates.items()}

    def materialize(self) -> "Dataset[T]":
        """Run the steps now, and return a Dataset of the stored rows. It has `counters` and `skipped`."""
        from .stored import StoredSource

        finished = self._run(publishes=True)
        assert finished.rows is not None
        options = {name: value for name, value in self._options.items() if name != "side_outputs"}
        stored = self._of(Node(steps.Read((StoredSource(finished.rows),), finished.names)), options)
        stored._finished = finished
        return stored

    @property
    def counters(self) -> dict[str, float]:
        """What the steps added up with `count`. Only a Dataset from `materialize` has them."""
        return self._materialized("counters").totals.counters

    @property
    def skipped(self) -> "Sequence[Skipped]":
        """The bad records and files that were skipped. Only a Dataset from `materialize` has them."""
        return self._materialized("skipped").totals.skipped

    def _materialized(self, attribute: str) -> "Finished":
        if self._finished is None:
            raise AttributeError(f"a Dataset has `{attribute}` once it has run: use that of materialize() or write()")
        return self._finished

    def write(self, output: "Path | Sink") -> "Result":
        """Write the rows to a table file or a sink. The Result has the `paths`, `counters` and `skipped`."""
        return write_all([(self, output)])

    def to_arrow(self) -> Any:
        """Return the rows as a pyarrow Table."""
        _require("pyarrow", "to_arrow", how_to_install("parquet"))
        from ..write._table.in_memory import to_arrow_table

        finished = self._run()
        assert finished.rows is not None
        return to_arrow_table(finished.rows.mergers(), (), "value", finished.names or ())

    def to_pandas(self) -> Any:
        """Return the rows as a pandas DataFrame. A column of ints that has None gets a nullable dtype."""
        _require("pandas", "to_pandas", "install it with `pip install pandas`")
        table = self.to_arrow()
        from ..write._table.in_memory import to_data_frame

        return to_data_frame(table)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Stream the rows from disk, so that Polars, DuckDB and pyarrow take a Dataset directly."""
        _require("pyarrow", "__arrow_c_stream__", how_to_install("parquet"))
        from ..write._table.in_memory import StagedTable

        if self._staged_table is None:  # it is kept, since DuckDB asks several times for one query
            finished = self._run()
            assert finished.rows is not None
            self._staged_table = StagedTable(finished.rows.mergers(), (), finished.names or ())
        return self._staged_table.reader().__arrow_c_stream__(requested_schema)

    def explain(self) -> str:
        """Return the jobs that would run, with the steps in each."""
        from .execution import plan_for
        from .explain import explain

        return explain(plan_for([(self._node, None)], self._options, publishes=False))

    def __repr__(self) -> str:
        lines = []
        node = self._node
        while node.inputs:
            lines.append(steps.describe(node.step))
            node = node.inputs[0]
        return "\n  ".join([f"<Dataset: {steps.describe(node.step)}", *reversed(lines)]) + ">"

    def __reduce__(self) -> Any:
        raise TypeError("a Dataset cannot be sent to workers; join() it, or use list(dataset)")


class Groups(Generic[T]):
    """The rows of a Dataset, grouped by some keys. Groups come in the order of their keys."""

    def __init__(self, rows: Dataset[T], keys: tuple[tuple[str, steps.Key], ...]) -> None:
        self._rows = rows
        self._keys = keys

    def agg(self, /, **aggregates: AnyAggregate) -> Dataset[Row]:
        """Give a row for each group, with its keys and then the result of each aggregate."""
        checked = arguments.check_aggregates(aggregates)
        arguments.check_distinct_names("agg", [name for name, _ in (*self._keys, *checked)])
        return self._rows._then(steps.Aggregate(self._keys, checked))

    def map_groups(
        self,
        function: Callable[[Any, Iterator[T]], Iterable[U] | None],
        sort_by: KeyOf[T] | SortKey | Sequence[KeyOf[T] | SortKey] | None = None,
    ) -> Dataset[U]:
        """Give all that `function(key, rows)` yields or lists for each group. Several keys come as a tuple.

        `rows` can be read once. They come in their order, or in that of `sort_by`, which is a key or a list of keys.
        """
        checks.check_function("the function of map_groups", function, {2: "key, rows"})
        arguments.refuse_emit("map_groups", function)
        listed: Sequence[object] = [] if sort_by is None else [sort_by]
        if isinstance(sort_by, list | tuple) and not isinstance(sort_by, SortKey):
            listed = sort_by
        keys = tuple(key for _, key in self._keys)
        order = arguments.check_sort_keys("map_groups", listed)
        return self._rows._then(steps.MapGroups(steps.Function(function), keys, order))


def write_all(outputs: Iterable[tuple[Dataset[Any], "Path | Sink"]]) -> "Result":
    """Write each Dataset to its output. Steps that they share run once, and all outputs are published together.

    The first Dataset's options hold. The Result has the `paths` of all outputs, and the `counters` and `skipped`.
    """
    from .._api.result import Result
    from .execution import execute

    pairs = list(outputs)
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError("write_all() takes a list of (dataset, output) pairs")
    for dataset, _ in pairs:
        if not isinstance(dataset, Dataset):
            raise TypeError(f"the first of each pair of write_all() must be a Dataset, not {type(dataset).__name__}")
    targets = [(dataset._node, arguments.check_output(output)) for dataset, output in pairs]
    return Result(execute(targets, pairs[0][0]._options, publishes=True).totals)


def _as_dataset(given: object) -> Dataset[Any]:
    return given if isinstance(given, Dataset) else Dataset(given)


def _require(package: str, method: str, advice: str) -> None:
    if find_spec(package) is None:
        raise ImportError(f"Dataset.{method} needs {package}; {advice}")


def _result_for_no_rows(aggregate: AnyAggregate) -> Any:
    if not isinstance(aggregate, Aggregator):
        return aggregate.finish(aggregate.start())
    if aggregate.kind in (tags.COUNT, tags.DISTINCT):
        return 0
    return [] if aggregate.kind in (tags.TOP, tags.COLLECT) else None

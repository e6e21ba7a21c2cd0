"""The public `Dataset` class, with `desc` and `write_all`."""

import os
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Generic, Never, TypedDict, TypeVar, Unpack, get_args, overload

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
    skipped_output: "Path | Sink | None"
    resume: Path | None
    cache: "Path | Cache | None"
    depends_on: Iterable[Path] | None
    backend: "str | Pool | Client"
    progress: "Callable[[Status], object] | bool | None"
    report: Path | None
    name: str | None


def desc(key: str | int | Callable[[Any], Any]) -> SortKey:
    """Mark a key of `Dataset.sort`, or of `sort_by` in `map_groups`, as descending. None still comes last.

    Args:
        key: The name or index of a field, or a function of the row.

    Returns:
        A sort key, to pass in place of `key`.

    Example:
        >>> from mapreduce import Dataset, desc, read
        >>> list(Dataset(read.items([("Bo", 3), ("Cy", None), ("Di", 5)])).sort(desc(1)))
        [('Di', 5), ('Bo', 3), ('Cy', None)]
    """
    return SortKey(arguments.check_key("desc", key), is_descending=True)


class Dataset(SourceProvider, Generic[T]):
    """A lazy chain of steps over rows, which are usually dicts.

    A *step* returns a new Dataset, and runs nothing. The steps are `map`, `filter`, `flat_map`, `map_batches`,
    `assign`, `select`, `group_by`, `join`, `sort`, `limit`, `distinct`, `shuffle` and `concat`.

    An *action* runs the steps on all cores. The actions are iterating, `head`, `count`, `agg`, `write`, `to_arrow`,
    `to_pandas` and `materialize`. Each action runs the steps again, so `materialize` rows that you use more than once.

    The rows and their order do not depend on the number of workers, `memory` or `shard_size`. Your functions may call
    `count`, `context` and `emit_to`, but not `emit`.

    Args:
        source: A source from `read`, a `Result`, a data frame or another Dataset. A file, directory, glob or URL is
            read as lines. A list of sources is read in order. For a list of rows, use `read.items`.
        **options: The options of `run`, such as `n_mappers`, `memory`, `cache` and `backend`, except for `output`,
            `partitioner`, `combine` and `sort_values`. They apply to the whole pipeline, back to the last
            `materialize`.

    Example:
        >>> from mapreduce import Dataset, agg, desc, read
        >>> words = Dataset(read.items(["to be or", "not to be"])).flat_map(str.split)
        >>> words.group_by(word=lambda word: word).agg(n=agg.count()).sort(desc("n")).head(2)
        [{'word': 'be', 'n': 2}, {'word': 'to', 'n': 2}]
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
            arguments.check_new_setup(source._node, source._options, self._options)
            self._node: Node = source._node
            self._options = source._options | self._options
            self._ignored_options = source._ignored_options - options.keys()
        else:
            self._node = Node(steps.Read(arguments.check_source(source)))

    _finished: "Finished | None" = None  # of a Dataset that `materialize` made
    _staged_table: "StagedTable | None" = None
    _ignored_options: frozenset[str] = frozenset()  # of the Datasets that were combined with it

    def _then(self, step: steps.Step, *others: "Dataset[Any]") -> "Dataset[Any]":
        dataset = self._of(Node(step, self._node, *(other._node for other in others)), self._options)
        dataset._ignored_options = self._ignoring("join" if isinstance(step, steps.Join) else "concat", others)
        return dataset

    def _ignoring(self, method: str, others: "Iterable[Dataset[Any]]") -> frozenset[str]:
        """Check that some other Datasets can run with this one's options, and return the new `_ignored_options`."""
        ignored = self._ignored_options
        for other in others:
            ignored |= other._ignored_options
            ignored |= arguments.check_ignored_options(method, self._options, other._node, other._options)
        return ignored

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
        """Return a Dataset in which each row is replaced with `function(row)`.

        Args:
            function: Takes a row, and returns the new row. It may be async.
            concurrency: How many calls each worker runs at once, for a function that waits, as in `run`.

        Example:
            >>> from mapreduce import Dataset, read
            >>> list(Dataset(read.items([1, 2, 3])).map(lambda n: n * 10))
            [10, 20, 30]
        """
        return self._then(steps.Map(self._function("map", function, concurrency)))

    def filter(self, function: Callable[[T], object], *, concurrency: int | None = None) -> "Dataset[T]":
        """Return a Dataset of the rows for which `function(row)` is true.

        Args:
            function: Takes a row, and returns whether to keep it. It may be async.
            concurrency: How many calls each worker runs at once, for a function that waits, as in `run`.

        Example:
            >>> from mapreduce import Dataset, read
            >>> list(Dataset(read.items([1, 2, 3])).filter(lambda n: n != 2))
            [1, 3]
        """
        return self._then(steps.Filter(self._function("filter", function, concurrency)))

    def flat_map(
        self,
        function: Callable[[T], Iterable[U] | AsyncIterable[U] | Awaitable[Iterable[U] | None] | None],
        *,
        concurrency: int | None = None,
    ) -> "Dataset[U]":
        """Return a Dataset in which each row is replaced with any number of rows.

        Args:
            function: Takes a row, and yields new rows or returns a list of them. None means no rows. It may be async.
                It must not change a row after yielding it.
            concurrency: How many calls each worker runs at once, for a function that waits, as in `run`.

        Example:
            >>> from mapreduce import Dataset, read
            >>> list(Dataset(read.items(["to be", "or not"])).flat_map(str.split))
            ['to', 'be', 'or', 'not']
        """
        return self._then(steps.FlatMap(self._function("flat_map", function, concurrency)))

    def map_batches(
        self,
        function: Callable[[list[T]], Iterable[U] | AsyncIterable[U] | Awaitable[Iterable[U] | None] | None],
        size: int,
        *,
        concurrency: int | None = None,
    ) -> "Dataset[U]":
        """Return a Dataset of the rows that `function` makes from lists of rows.

        Where a batch ends depends on the shard size, so a row's result must not depend on the rest of its batch. With
        `skip_bad_records`, the rows of a batch that fails are retried one at a time, and only bad rows are skipped.

        Args:
            function: Takes a list of rows, and yields new rows or returns a list of them. None means no rows. It may be
                async.
            size: The most rows in a batch.
            concurrency: How many calls each worker runs at once, for a function that waits, as in `run`.

        Example:
            >>> from mapreduce import Dataset, read
            >>> list(Dataset(read.items([1, 2, 3])).map_batches(lambda batch: [n * 10 for n in batch], size=2))
            [10, 20, 30]
        """
        checked = self._function("map_batches", function, concurrency, "rows")
        return self._then(steps.MapBatches(checked, _checks.required_count("size", size, 1)))

    def assign(self, /, **functions: Callable[[T], Any]) -> "Dataset[Row]":
        """Return a Dataset whose rows have new or replaced fields.

        Args:
            **functions: For each field's name, a function that takes the row and returns the field's value. The
                functions run in order, so each sees the fields that the earlier ones set.

        Example:
            >>> from mapreduce import Dataset, read
            >>> list(Dataset(read.items([{"price": 3, "n": 2}])).assign(total=lambda row: row["price"] * row["n"]))
            [{'price': 3, 'n': 2, 'total': 6}]
        """
        if not functions:
            raise TypeError("assign() needs a function with a name, as in assign(total=lambda row: ...)")
        if isinstance(functions.get("concurrency"), int):
            raise TypeError("assign() has no `concurrency`; give it to the Dataset, as in Dataset(rows, concurrency=8)")
        dataset: Dataset[Any] = self
        for name, function in functions.items():
            dataset = dataset._then(steps.Assign(self._function("assign", function, None), name))
        return dataset

    def select(self, /, *names: str, **renamed: str | int) -> "Dataset[Row]":
        """Return a Dataset whose rows are dicts with only the given fields, in the given order.

        Args:
            *names: The fields to keep. Every row must have them.
            **renamed: Fields to keep under a new name, as in `new="old"`. For a row that is a tuple, give an index.

        Example:
            >>> from mapreduce import Dataset, read
            >>> list(Dataset(read.items([{"id": 1, "item": "pen", "n": 2}])).select("item", units="n"))
            [{'item': 'pen', 'units': 2}]
        """
        pairs = [*zip(names, names, strict=True), *renamed.items()]
        if not pairs or not all(isinstance(new, str) and type(old) in (str, int) for new, old in pairs):
            raise TypeError(
                'select() takes the names of fields as separate arguments, as in select("id", "day", new="old"); '
                "assign() computes one"
            )
        arguments.check_distinct_names("select", [new for new, _ in pairs])
        return self._then(steps.Select(tuple(pairs)))

    def group_by(self, /, *keys: KeyOf[T], **named_keys: KeyOf[T]) -> "Groups[T]":
        """Group the rows by one or more keys.

        Args:
            *keys: Each is the name or index of a field, or a function of the row.
            **named_keys: More keys, each with the name that it gets in the rows of `agg`. Use this for a function.

        Returns:
            The groups. Call their `agg` for one row of aggregates for each group, or their `map_groups` to pass each
            group's rows to a function. Both return a Dataset.

        Example:
            >>> from mapreduce import Dataset, agg, read
            >>> sales = Dataset(read.items([{"item": "pen", "n": 2}, {"item": "ink", "n": 5}, {"item": "pen", "n": 4}]))
            >>> list(sales.group_by("item").agg(total=agg.sum("n")))
            [{'item': 'ink', 'total': 5}, {'item': 'pen', 'total': 6}]
            >>> list(sales.group_by(is_large=lambda row: row["n"] > 3).agg(sales=agg.count()))
            [{'is_large': False, 'sales': 1}, {'is_large': True, 'sales': 2}]
        """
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
        """Return a Dataset that merges each row with the rows of `other` that have the same key.

        A merged row has the left row's fields, and then the right row's other fields. As in SQL, None matches nothing.
        The rows come in the order of their keys, and neither side need fit in memory.

        Args:
            other: The right side: a Dataset, or anything that `Dataset` takes as its source.
            on: The name of the key's field, a list of names, or a dict from left names to right names.
            how: "inner" gives the merged rows. "left" adds the left rows that have no match, with None in the right
                side's fields. "full" also adds the right rows that have no match. "semi" gives the left rows that have
                a match, and "anti" those that have none, both unchanged.
            broadcast: True holds `other` in every worker's memory. That is several times faster for a small right side,
                and keeps the order of the left rows. It cannot be used with "full".
            suffix: Text to add to the name of a right field that the left row also has. Without a suffix, such a field
                fails the job.

        Example:
            >>> from mapreduce import Dataset, read
            >>> staff = Dataset(read.items([{"name": "Al", "team": 1}, {"name": "Bo", "team": 2}]))
            >>> teams = read.items([{"id": 1, "city": "Oslo"}])
            >>> list(staff.join(teams, on={"team": "id"}, how="left"))
            [{'name': 'Al', 'team': 1, 'city': 'Oslo'}, {'name': 'Bo', 'team': 2, 'city': None}]
        """
        if how not in get_args(How):
            advice = {"right": ". For a right join, swap the sides", "outer": ". Use 'full'"}.get(str(how), "")
            raise ValueError(f"`how` must be one of {', '.join(get_args(How))}, not {how!r}{advice}")
        _checks.flag("broadcast", broadcast)
        if broadcast and how == "full":
            raise ValueError("a full join cannot be broadcast, since no worker sees which right rows have no match")
        if suffix is not None and not (isinstance(suffix, str) and suffix):
            raise TypeError(f"suffix must be text, such as '_right', not {suffix!r}")
        left_on, right_on = arguments.check_join_keys(on)
        return self._then(steps.Join(left_on, right_on, how, suffix, broadcast), _as_dataset(other))

    def sort(self, *keys: KeyOf[T] | SortKey) -> "Dataset[T]":
        """Return a Dataset of the rows in ascending order. Equal rows keep their order, and None comes last.

        Args:
            *keys: Each is the name or index of a field, or a function of the row. `desc(key)` makes a key descending.
                With no key, the rows themselves are compared.

        Example:
            >>> from mapreduce import Dataset, desc, read
            >>> sales = Dataset(read.items([{"item": "pen", "n": 2}, {"item": "ink", "n": 5}, {"item": "pen", "n": 4}]))
            >>> list(sales.sort("item", desc("n")))
            [{'item': 'ink', 'n': 5}, {'item': 'pen', 'n': 4}, {'item': 'pen', 'n': 2}]
        """
        return self._then(steps.Sort(arguments.check_sort_keys("sort", keys)))

    def limit(self, n: int) -> "Dataset[T]":
        """Return a Dataset of the first rows. The job stops reading as soon as they are known.

        Args:
            n: The most rows to keep.

        Example:
            >>> from mapreduce import Dataset, read
            >>> list(Dataset(read.items([5, 1, 4, 2])).sort().limit(2))
            [1, 2]
        """
        return self._then(steps.Limit(_checks.required_count("n", n, 0)))

    def distinct(self, *keys: KeyOf[T]) -> "Dataset[T]":
        """Return a Dataset without duplicates: only the first row with each key is kept. The rows keep their order.

        Args:
            *keys: Each is the name or index of a field, or a function of the row. With no key, whole rows are compared.

        Example:
            >>> from mapreduce import Dataset, read
            >>> sales = Dataset(read.items([{"item": "pen", "n": 2}, {"item": "ink", "n": 5}, {"item": "pen", "n": 4}]))
            >>> list(sales.distinct("item"))
            [{'item': 'pen', 'n': 2}, {'item': 'ink', 'n': 5}]
        """
        return self._then(steps.Distinct(tuple(arguments.check_key("distinct", key) for key in keys)))

    def shuffle(self, seed: int) -> "Dataset[T]":
        """Return a Dataset of the same rows in a random order.

        Args:
            seed: An int. The order is deterministic: the same rows in the same order, with the same seed, give
                the same result.

        Example:
            >>> from mapreduce import Dataset, read
            >>> list(Dataset(read.items(range(5))).shuffle(seed=1))
            [1, 2, 4, 0, 3]
        """
        if type(seed) is not int:
            raise TypeError(f"seed must be an int, not {seed!r}")
        return self._then(steps.Shuffle(seed))

    def concat(self, *others: "Dataset[U] | Source") -> "Dataset[T | U]":
        """Return a Dataset of these rows, followed by the rows of each of the others. Duplicates stay.

        Args:
            *others: Datasets or sources. The result has the options of this Dataset, and not theirs.

        Example:
            >>> from mapreduce import Dataset, read
            >>> list(Dataset(read.items([1, 2])).concat(read.items([2, 3])))
            [1, 2, 2, 3]
        """
        return self._then(steps.Concat(), *map(_as_dataset, others))

    # Actions.

    def _run(self, *, publishes: bool = False) -> "Finished":
        """Run the steps, unless they have run. Only an action that `publishes` gives its caller `skipped`."""
        from .execution import execute

        if self._finished is not None:
            return self._finished
        finished = execute([(self._node, None)], self._options, self._ignored_options, publishes=publishes)
        if not publishes:
            _report_skipped(finished, self._options, "dataset.materialize().skipped")
        return finished

    def __iter__(self) -> Iterator[T]:
        """Run the steps, and return an iterator that streams the rows from disk."""
        rows = self._run().rows
        assert rows is not None
        return (row for _, row in rows.read_pairs())

    def _as_source(self) -> "Source":
        """Run the steps, and return the source through which an ordinary job reads the rows."""
        from .._driver.job_runner import say_after_success
        from .stored import StoredSource

        if self._finished is None:
            arguments.check_job_input(self._options)
        finished = self._run()
        if self._finished is None and finished.totals.counters:
            say_after_success(
                "a job's counters leave out those of a Dataset that it reads. "
                "To keep them, pass dataset.materialize() as the input, and use its `counters`"
            )
        assert finished.rows is not None
        return StoredSource(finished.rows)

    def head(self, n: int = 5) -> list[T]:
        """Run the steps, and return a list of the first rows. The job stops reading as soon as they are known.

        Args:
            n: The most rows to return.

        Example:
            >>> from mapreduce import Dataset, read
            >>> Dataset(read.items(range(100))).head(3)
            [0, 1, 2]
        """
        return list(self.limit(n))

    def count(self) -> int:
        """Run the steps, and return the number of rows.

        Example:
            >>> from mapreduce import Dataset, read
            >>> Dataset(read.items(range(10))).filter(lambda n: n > 6).count()
            3
        """
        if self._finished is not None and self._finished.rows is not None:
            return self._finished.rows.length
        if isinstance(self._node.step, steps.Read) and not self._options.get("skip_bad_files"):
            from .headers import count_in_footers

            if (total := count_in_footers(self._node.step.sources)) is not None:
                return total
        return int(self.agg(count=agg.count())["count"])

    def agg(self, /, **aggregates: AnyAggregate) -> Row:
        """Run the steps, and return a dict of aggregates over all rows. For a row for each group, use `group_by`.

        Args:
            **aggregates: For each name in the dict, an aggregate from `mapreduce.agg`.

        Example:
            >>> from mapreduce import Dataset, agg, read
            >>> Dataset(read.items([{"n": 2}, {"n": 5}])).agg(rows=agg.count(), total=agg.sum("n"))
            {'rows': 2, 'total': 7}
        """
        rows: list[Row] = list(self._then(steps.Aggregate((), arguments.check_aggregates(aggregates))))
        return rows[0] if rows else {name: _result_for_no_rows(each) for name, each in aggregates.items()}

    def materialize(self) -> "Dataset[T]":
        """Run the steps now, and return a Dataset of the stored rows, whose actions do not run those steps again.

        The new Dataset has `counters` and `skipped`. Its rows stay in scratch space until it is garbage-collected. Any
        `side_outputs` are written.

        Example:
            >>> from mapreduce import Dataset, count, read
            >>> def parse(text):
            ...     count("parsed")
            ...     return int(text)
            >>> numbers = Dataset(read.items(["4", "7"])).map(parse).materialize()
            >>> list(numbers), numbers.count(), numbers.counters
            ([4, 7], 2, {'parsed': 2})
        """
        from .stored import StoredSource

        finished = self._run(publishes=True)
        assert finished.rows is not None
        options = {
            name: value for name, value in self._options.items() if name not in ("side_outputs", "skipped_output")
        }
        stored = self._of(Node(steps.Read((StoredSource(finished.rows),), finished.names)), options)
        stored._finished = finished
        return stored

    @property
    def counters(self) -> dict[str, float]:
        """A dict of the totals that the steps added up with `count`. Only a Dataset from `materialize` has it."""
        return self._materialized("counters").totals.counters

    @property
    def skipped(self) -> "Sequence[Skipped]":
        """The bad records and files that were skipped, as in `Result`. Only a Dataset from `materialize` has them."""
        return self._materialized("skipped").totals.skipped

    def _materialized(self, attribute: str) -> "Finished":
        if self._finished is None:
            raise AttributeError(f"a Dataset has `{attribute}` once it has run: use that of materialize() or write()")
        return self._finished

    def write(self, output: "Path | Sink", **refused: Never) -> "Result":
        """Run the steps, and write the rows. To write several Datasets that share steps, use `write_all`.

        Args:
            output: The path of a table file, such as "out.csv" or "out.parquet", or a sink from `mapreduce.write`. To
                replace an earlier output, give `write.table(path, overwrite=True)`.
            **refused: Options such as `overwrite` belong to the sink. Here they raise an error that says so.

        Returns:
            A `Result` with the `paths` of the files, and the `counters`, `skipped` and `stats`.

        Example:
            >>> from mapreduce import Dataset, read, write
            >>> Dataset(read.items([{"item": "pen", "n": 2}])).write(write.table("sales.csv", overwrite=True)).paths
            ['sales.csv']
            >>> list(read.lines("sales.csv"))
            ['item,n', 'pen,2']
        """
        arguments.refuse_sink_options("write", refused)
        return write_all([(self, output)])

    def to_arrow(self) -> Any:
        """Run the steps, and return the rows as a pyarrow Table in memory. Needs the `parquet` extra.

        Example:
            >>> from mapreduce import Dataset, read
            >>> Dataset(read.items([{"n": 2}, {"n": 5}])).to_arrow().to_pydict()
            {'n': [2, 5]}
        """
        _require("pyarrow", "to_arrow", how_to_install("parquet"))
        from ..write._table.in_memory import to_arrow_table

        finished = self._run()
        assert finished.rows is not None
        return to_arrow_table(finished.rows.mergers(), (), "value", finished.rows.columns)

    def to_pandas(self) -> Any:
        """Run the steps, and return the rows as a pandas DataFrame. Needs pandas and the `parquet` extra.

        A column of ints that has None gets a nullable dtype, such as `Int64`.

        Example:
            >>> from mapreduce import Dataset, read
            >>> Dataset(read.items([{"item": "pen", "n": 2}, {"item": "ink", "n": 5}])).to_pandas()
              item  n
            0  pen  2
            1  ink  5
        """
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
            self._staged_table = StagedTable(finished.rows.mergers(), (), finished.rows.columns)
        return self._staged_table.reader().__arrow_c_stream__(requested_schema)

    def explain(self) -> str:
        """Return the plan as text: the jobs that an action would run, and the steps in each. No step is run.

        Example:
            >>> from mapreduce import Dataset, read
            >>> print(Dataset(read.items(["b a"])).flat_map(str.split).sort().explain())
            job 1
              read <Items>
                flat_map(split)
              shuffle for sort()
              store the rows
        """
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
    """The rows of a Dataset, grouped by one or more keys. `Dataset.group_by` returns one.

    Call `agg` or `map_groups` to get a Dataset again. Groups come in the order of their keys, with None first.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> groups = Dataset(read.items(["ant", "bee", "asp"])).group_by(letter=lambda word: word[0])
        >>> list(groups.agg(words=agg.collect()))
        [{'letter': 'a', 'words': ['ant', 'asp']}, {'letter': 'b', 'words': ['bee']}]
    """

    def __init__(self, rows: Dataset[T], keys: tuple[tuple[str, steps.Key], ...]) -> None:
        self._rows = rows
        self._keys = keys

    def agg(self, /, **aggregates: AnyAggregate) -> Dataset[Row]:
        """Return a Dataset with one dict for each group, which holds the keys and then the aggregates.

        Args:
            **aggregates: For each field's name, an aggregate from `mapreduce.agg`.

        Example:
            >>> from mapreduce import Dataset, agg, read
            >>> sales = Dataset(read.items([{"item": "pen", "n": 2}, {"item": "ink", "n": 5}, {"item": "pen", "n": 4}]))
            >>> list(sales.group_by("item").agg(sales=agg.count(), most=agg.max("n")))
            [{'item': 'ink', 'sales': 1, 'most': 5}, {'item': 'pen', 'sales': 2, 'most': 4}]
        """
        checked = arguments.check_aggregates(aggregates)
        arguments.check_distinct_names("agg", [name for name, _ in (*self._keys, *checked)])
        return self._rows._then(steps.Aggregate(self._keys, checked))

    def map_groups(
        self,
        function: Callable[[Any, Iterator[T]], Iterable[U] | None],
        sort_by: KeyOf[T] | SortKey | Sequence[KeyOf[T] | SortKey] | None = None,
    ) -> Dataset[U]:
        """Return a Dataset of the rows that `function` makes from each group.

        Args:
            function: Called as `function(key, rows)`. It yields new rows or returns a list of them, and None means no
                rows. Several keys come as a tuple. `rows` is an iterator that can be read once, so a group need not
                fit in memory.
            sort_by: A key or a list of keys, as for `Dataset.sort`, that orders the rows of each group. By default,
                they keep their order.

        Example:
            >>> from mapreduce import Dataset, desc, read
            >>> sales = Dataset(read.items([{"item": "pen", "n": 2}, {"item": "ink", "n": 5}, {"item": "pen", "n": 4}]))
            >>> def largest(item, rows):
            ...     yield next(rows)
            >>> list(sales.group_by("item").map_groups(largest, sort_by=desc("n")))
            [{'item': 'ink', 'n': 5}, {'item': 'pen', 'n': 4}]
        """
        checks.check_function("the function of map_groups", function, {2: "key, rows"})
        listed: Sequence[object] = [] if sort_by is None else [sort_by]
        if isinstance(sort_by, list | tuple) and not isinstance(sort_by, SortKey):
            listed = sort_by
        keys = tuple(key for _, key in self._keys)
        order = arguments.check_sort_keys("map_groups", listed)
        return self._rows._then(steps.MapGroups(steps.Function(function), keys, order))


def write_all(outputs: Iterable[tuple[Dataset[Any], "Path | Sink"]], **refused: Never) -> "Result":
    """Write several Datasets at once. Steps that they share run only once.

    Writing is atomic: after a failure, the outputs are either all old or all new.

    Args:
        outputs: A list of `(dataset, output)` pairs, where each output is as for `Dataset.write`. The options of the
            first Dataset apply to all of them.
        **refused: Options such as `overwrite` belong to each sink. Here they raise an error that says so.

    Returns:
        A `Result` with the `paths` of all outputs, and the `counters`, `skipped` and `stats`.

    Example:
        >>> from mapreduce import Dataset, read, write_all
        >>> rows = Dataset(read.items([4, 70])).map(lambda n: {"n": n})
        >>> large = rows.filter(lambda row: row["n"] > 10)
        >>> write_all([(rows, "all.jsonl"), (large, "large.csv")]).paths
        ['all.jsonl', 'large.csv']
    """
    from .._api.result import Result
    from .execution import execute

    arguments.refuse_sink_options("write_all", refused)
    pairs = list(outputs)
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError("write_all() takes a list of (dataset, output) pairs")
    for dataset, _ in pairs:
        if not isinstance(dataset, Dataset):
            raise TypeError(f"the first of each pair of write_all() must be a Dataset, not {type(dataset).__name__}")
    first = pairs[0][0]
    ignored = first._ignoring("write_all", [dataset for dataset, _ in pairs[1:]])
    targets = [(dataset._node, arguments.check_output(output)) for dataset, output in pairs]
    finished = execute(targets, first._options, ignored, publishes=True)
    if first._options.get("skipped_output") is None:
        _report_skipped(finished, first._options, "the `skipped` of the Result, or set `skipped_output`")
    return Result(finished.totals)


def _report_skipped(finished: "Finished", options: Mapping[str, Any], where_listed: str) -> None:
    """Say on stderr how many records an action has skipped, if any."""
    from .._driver.job_runner import say_after_success

    if skipped := len(finished.totals.skipped):
        kinds = "records or files" if options.get("skip_bad_files") else "records"
        say_after_success(f"bad {kinds} skipped: {skipped:,}. To see them, use {where_listed}")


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

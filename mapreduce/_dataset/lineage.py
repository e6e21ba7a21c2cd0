"""Follow the columns that a job's inputs state through its steps, so that its outputs keep their names and types.

A column stays certain only while no function can have changed it. None stands for rows whose columns are not known.
"""

from collections.abc import Callable, Iterable, Sequence

from .._plan.outcomes import Outcome
from .._types.stated_columns import StatedColumn, StatedColumns, from_text, merge_stated
from ..read._files import FileSource
from ..read._head import Head
from ..read._source import Source
from .planner import Placed, PlannedJob
from .steps import (
    Aggregate,
    Assign,
    Distinct,
    Filter,
    Function,
    Join,
    Key,
    Reorder,
    Select,
    Shuffle,
    Sort,
    Step,
)
from .stored import StoredRows, StoredSource

Stated = StatedColumns | None

_UNKNOWN = StatedColumn()


def columns_of_job(job: PlannedJob, maps: Sequence[Outcome], rows_of: Callable[[PlannedJob], StoredRows]) -> Stated:
    """Return the columns of a job's rows, given the outcomes of its maps, and the rows of the jobs before it."""

    def after_all(steps: Iterable[Placed], columns: Stated) -> Stated:
        for placed in steps:
            if placed.right is None:
                columns = _after_step(placed.step, columns)
            else:
                assert isinstance(placed.step, Join)
                columns = _after_join(placed.step, columns, rows_of(placed.right).columns)
        return columns

    by_side: dict[str, list[Stated]] = {"left": [], "right": []}
    for index, branch in enumerate(job.branches):
        if isinstance(branch.source, PlannedJob):
            columns = rows_of(branch.source).columns
        elif isinstance(branch.source, StoredSource):
            columns = branch.source.rows.columns
        else:
            columns = _noted_by(maps, index) if _gives_rows_of_files(branch.source) else None
        by_side[branch.side].append(after_all(branch.steps, columns))
    left, right = merge_stated(by_side["left"]), merge_stated(by_side["right"])
    if job.gives_right_side:
        return right
    if job.shuffle is None:
        return left
    step = job.shuffle.step
    return after_all(job.after, _after_join(step, left, right) if isinstance(step, Join) else _after_step(step, left))


def _gives_rows_of_files(source: Source) -> bool:
    """Return whether a source's records are its files' rows, and not batches of them, say."""
    return _gives_rows_of_files(source._source) if isinstance(source, Head) else isinstance(source, FileSource)


def _noted_by(maps: Sequence[Outcome], input_index: int) -> Stated:
    """Return the columns that the files of one input have stated to the maps which read them."""
    texts = (note.get("columns") for outcome in maps for index, note in outcome.notes if index == input_index)
    return merge_stated(from_text(text) for text in dict.fromkeys(texts) if text is not None)


def _after_step(step: Step, columns: Stated) -> Stated:
    match step:
        case Filter(function):
            return _after_keys([function], columns)
        case Assign(function, name):
            columns = _after_keys([function], columns)
            return None if columns is None else columns | {name: _UNKNOWN}
        case Select(names):
            return {new: _column_of(old, columns) for new, old in names}
        case Aggregate(keys, aggregates):
            columns = _after_keys([key for _, key in keys], columns)
            of_keys = {name: _column_of(key, columns) for name, key in keys}
            return of_keys | {name: _UNKNOWN for name, _ in aggregates}
        case Sort(keys):
            return _after_keys([key for key, _ in keys], columns)
        case Distinct(keys):
            return _after_keys(keys, columns)
        case Reorder() | Shuffle():
            return columns
    return None


def _column_of(key: Key, columns: Stated) -> StatedColumn:
    if columns is None or not isinstance(key, str):
        return _UNKNOWN
    return columns.get(key, _UNKNOWN)


def _after_keys(keys: Iterable[Key], columns: Stated) -> Stated:
    """Return the columns of rows that some keys have been taken from, of which the functions may have changed them."""
    functions = [key for key in keys if isinstance(key, Function)]
    if columns is None or not functions:
        return columns

    def may_change(name: str) -> bool:
        return any(each.fields is None or (name in each.fields and columns[name].is_nested) for each in functions)

    return {name: column.uncertain() if may_change(name) else column for name, column in columns.items()}


def _after_join(step: Join, left: Stated, right: Stated) -> Stated:
    if not step.merges_rows:
        return left
    if left is None or right is None:
        return None
    columns = dict(left)
    if step.how == "full":  # a row with no left side has the right side's key
        for left_name, right_name in zip(step.left_on, step.right_on, strict=True):
            columns[left_name] = _column_of(left_name, left).merged(_column_of(right_name, right))
    # Which fields get the suffix is decided for each pair of rows, so it is known only if both sides' fields are.
    has_known_names = step.suffix is None or all(column.is_certain for column in (*left.values(), *right.values()))
    for name, column in right.items():
        if name not in step.right_on:
            columns[f"{name}{step.suffix or ''}" if name in left else name] = column
    return columns if has_known_names else {name: column.uncertain() for name, column in columns.items()}

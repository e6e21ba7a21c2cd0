"""Follow the columns that a job's inputs state through its steps, so that its outputs keep their names and types.

A column stays certain only while no function can have changed it.
"""

from collections.abc import Callable, Iterable, Sequence

from .._plan.outcomes import Outcome
from .._types.stated_columns import (
    OTHERS,
    UNKNOWN_COLUMNS,
    StatedColumn,
    StatedColumns,
    column_of,
    from_text,
    merge_stated,
)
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
from .stored import StoredRows

_UNKNOWN = StatedColumn()


def columns_of_job(
    job: PlannedJob, maps: Sequence[Outcome], rows_of: Callable[[PlannedJob], StoredRows]
) -> StatedColumns:
    """Return the columns of a job's rows, given the outcomes of its maps, and the rows of the jobs before it."""

    def after_all(steps: Iterable[Placed], columns: StatedColumns) -> StatedColumns:
        for placed in steps:
            if placed.right is None:
                columns = _after_step(placed.step, columns)
            else:
                assert isinstance(placed.step, Join)
                columns = _after_join(placed.step, columns, rows_of(placed.right).columns)
        return columns

    by_side: dict[str, list[StatedColumns]] = {"left": [], "right": []}
    for index, branch in enumerate(job.branches):
        if isinstance(branch.source, PlannedJob):
            columns = rows_of(branch.source).columns
        elif _gives_rows_of_files(branch.source):
            columns = _noted_by(maps, index)
        else:
            columns = branch.source._columns_at_hand() or UNKNOWN_COLUMNS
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


def _noted_by(maps: Sequence[Outcome], input_index: int) -> StatedColumns:
    """Return the columns that the files of one input have stated to the maps which read them."""
    texts = (note.get("columns") for outcome in maps for index, note in outcome.notes if index == input_index)
    return merge_stated(from_text(text) for text in dict.fromkeys(texts) if text is not None)


def _after_step(step: Step, columns: StatedColumns) -> StatedColumns:
    match step:
        case Filter(function):
            return _after_keys([function], columns)
        case Assign(function, name):
            return _after_keys([function], columns) | {name: _UNKNOWN}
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
    return UNKNOWN_COLUMNS


def _column_of(key: Key, columns: StatedColumns) -> StatedColumn:
    """Return the column for a key that every row must have."""
    return column_of(columns, key)._replace(is_optional=False) if isinstance(key, str) else _UNKNOWN


def _after_keys(keys: Iterable[Key], columns: StatedColumns) -> StatedColumns:
    """Return the columns of rows that some keys have been taken from, of which the functions may have changed them."""
    used = [key.fields for key in keys if isinstance(key, Function)]
    if None in used:  # a function may then also add and remove fields
        return merge_stated([columns, UNKNOWN_COLUMNS])
    names = {name for fields in used for name in fields or ()}
    return {
        name: column.uncertain() if name in names and column.is_nested else column for name, column in columns.items()
    }


def _after_join(step: Join, left: StatedColumns, right: StatedColumns) -> StatedColumns:
    """Return the columns of the rows that `JoinRules.merged` gives."""
    if not step.merges_rows:
        return left
    # A right field keeps its name in a row whose left side lacks that name, and else gets the suffix.
    added: StatedColumns = {}
    for name, column in right.items():
        if name in step.right_on:
            continue
        may_keep_name = column_of(left, name).is_optional
        if may_keep_name and step.suffix is not None and (name in left or OTHERS in left):  # it may go either way
            column = column._replace(is_certain=False, is_optional=True)
        if may_keep_name:
            added[name] = added.get(name, column).merged(column)
        if step.suffix is not None and name in left and name != OTHERS:
            added[name + step.suffix] = added.get(name + step.suffix, column).merged(column)
    columns = dict(left)
    for name, column in left.items():
        if column.is_optional and (name in added or OTHERS in added):
            columns[name] = column.uncertain()
    columns |= {name: column for name, column in added.items() if name not in left}
    if step.how == "full":  # a row with no left side has the right side's key
        for left_name, right_name in zip(step.left_on, step.right_on, strict=True):
            columns[left_name] = _column_of(left_name, left).merged(_column_of(right_name, right))
    return columns

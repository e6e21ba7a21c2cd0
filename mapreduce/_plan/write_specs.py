"""Plan the second pass of writing a table: divide its staged rows among the tasks that make its parts."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, TypeVar, cast

from .._encoding.runfile import BlockIndex, Run
from .._shuffle import ranges
from .._types.column_types import Columns
from ..write._table.final_columns import resolve_columns
from ..write._table.sinks import Table
from .job import Job
from .messages import WriteSpec
from .outcomes import TaskOutput

if TYPE_CHECKING:
    from .._types.stated_columns import StatedColumns

# These bound the bytes of staged rows that a write task aims to get.
_MIN_TASK_BYTES = 4 << 20
_MAX_TASK_BYTES = 256 << 20
# With `part_size`, a task gets enough for this many parts, since its last part may be short.
_PARTS_PER_TASK = 8

Item = TypeVar("Item")
TaskRuns = tuple[Run, ...]  # the run files in which one map or reduce task staged its rows


def plan_table_writes(
    job: Job,
    name: str,
    maps: Sequence[TaskOutput],
    partitions: Sequence[TaskOutput],
    workers: int,
    settle_columns: Callable[[Columns, list[str]], Columns],
    stated: "StatedColumns | None",
) -> list[WriteSpec]:
    """Return a write spec for each task that will make parts of the output `name`, in the order of those parts.

    `maps` and `partitions` hold what each map and each reduce task staged for this output. There is always at least
    one spec, so that a table with no rows still gets a part.
    """
    table = cast(Table, job.sinks[name])
    outputs = [*maps, *partitions]
    row_count = sum(output.pairs for output in outputs)
    columns = resolve_columns(table, (output.columns for output in outputs), row_count, stated)
    columns = settle_columns(columns, [output.folders for output in outputs])
    template = WriteSpec(name, json.dumps(columns))

    if table._is_one_file:
        in_turn = [run for output in maps for run in output.staged_runs]
        of_partitions = [run for output in partitions for run in output.staged_runs]
        if job.is_interleaved:
            return _specs_for_one_file(table, template, in_turn, of_partitions, workers)
        return _specs_for_one_file(table, template, in_turn + of_partitions, [], workers)
    task_runs = [output.staged_runs for output in outputs if output.staged_runs]
    specs = list(_specs_for_directory(table, template, task_runs, workers))
    return specs or [template._replace(even_if_empty=True)]


def _task_bytes(runs: Sequence[Run], workers: int) -> int:
    """Return how many bytes of staged rows a write task should get."""
    return min(_MAX_TASK_BYTES, max(_MIN_TASK_BYTES, _staged_bytes(runs) // (2 * workers)))


def _specs_for_one_file(
    table: Table, template: WriteSpec, in_turn: list[Run], interleaved: list[Run], workers: int
) -> list[WriteSpec]:
    """Divide one file into fragments, unless it is small. The rows of `in_turn` come before the others."""
    task_bytes = _task_bytes(in_turn + interleaved, workers)
    if workers == 1 or not table._new_format().has_fragments or _staged_bytes(in_turn + interleaved) < 2 * task_bytes:
        return [template._replace(groups=_in_turn(in_turn), interleaved=tuple(interleaved), even_if_empty=True)]
    specs = []
    sizes = {run: _staged_bytes([run]) for run in in_turn}
    for is_large, runs in groupby(in_turn, lambda run: sizes[run] >= 2 * task_bytes):
        if is_large:
            for run in runs:
                specs += [template._replace(groups=((run,),), keys=keys) for keys in _key_ranges([run], task_bytes)]
        else:
            neighbours = _group_neighbours({run: sizes[run] for run in runs}, task_bytes)
            specs += [template._replace(groups=_in_turn(group)) for group in neighbours]
    if interleaved:
        key_ranges = _key_ranges(interleaved, task_bytes)
        specs += [template._replace(interleaved=tuple(interleaved), keys=keys) for keys in key_ranges]
    return [spec._replace(fragment=number, even_if_empty=number == 0) for number, spec in enumerate(specs)]


def _in_turn(runs: Iterable[Run]) -> tuple[tuple[Run, ...], ...]:
    return tuple((run,) for run in runs)


def _key_ranges(runs: list[Run], task_bytes: int) -> list[ranges.KeyRange]:
    """Divide the keys of some runs into ranges that have about `task_bytes` each."""
    samples = [sample for run in runs for sample in BlockIndex(run).weighted_keys()]
    points = ranges.split_points(samples, max(1, _staged_bytes(runs) // task_bytes))
    return [ranges.key_range(points, part) for part in range(len(points) + 1)]


def _specs_for_directory(
    table: Table, template: WriteSpec, task_runs: list[TaskRuns], workers: int
) -> Iterator[WriteSpec]:
    """Divide the rows by folder, or else by size, or else with one part for each task that staged rows."""
    all_runs = [run for runs in task_runs for run in runs]
    task_bytes = _task_bytes(all_runs, workers)
    split_bytes = max(task_bytes, _PARTS_PER_TASK * (table._part_size or 0))
    if table._partition_by:
        yield from _specs_by_folder(template, all_runs, task_bytes, split_bytes)
    elif table._part_size:
        sizes = {runs: _staged_bytes(runs) for runs in task_runs}
        for neighbours in _group_neighbours(sizes, split_bytes):
            yield template._replace(groups=_in_turn(run for runs in neighbours for run in runs))
    else:
        for runs in task_runs:
            yield template._replace(groups=_in_turn(runs), even_if_empty=table._has_empty_parts)


def _specs_by_folder(template: WriteSpec, runs: list[Run], task_bytes: int, split_bytes: int) -> Iterator[WriteSpec]:
    """Give each task a range of folders, by which the runs are sorted.

    Small folders go together, until they have `task_bytes`. A folder with more than `split_bytes` is divided among
    several tasks, each of which reads it from some of the runs. Sizes are estimates: a block of a run counts for the
    first folder in it.
    """
    sizes: dict[bytes, dict[Run, int]] = defaultdict(lambda: defaultdict(int))
    for run in runs:
        for folder, size in BlockIndex(run).weighted_keys():
            sizes[folder][run] += size

    all_runs_merged = (tuple(runs),)
    range_start = None
    range_bytes = 0
    for folder in sorted(sizes):
        folder_bytes = sum(sizes[folder].values())
        is_large = folder_bytes > split_bytes
        if range_bytes >= task_bytes or is_large:
            yield template._replace(groups=all_runs_merged, keys=(range_start, folder))
            range_start = folder
            range_bytes = 0
        if is_large:
            range_start = folder + b"\0"  # the first key after this folder's
            bytes_by_run = {run: sizes[folder].get(run, 0) for run in runs}
            for neighbours in _group_neighbours(bytes_by_run, split_bytes):
                yield template._replace(groups=(tuple(neighbours),), keys=(folder, range_start))
        else:
            range_bytes += folder_bytes
    if runs:
        yield template._replace(groups=all_runs_merged, keys=(range_start, None))


def _staged_bytes(runs: Sequence[Run]) -> int:
    return sum(run.index_offset for run in runs)  # a run's rows end where its index starts


def _group_neighbours(sizes: dict[Item, int], min_size: int) -> list[list[Item]]:
    """Split items, in their order, into groups of at least `min_size`.

    The last group may be as small as half of that. Any smaller remainder joins the group before it.
    """
    groups: list[list[Item]] = []
    group_size = 0
    remaining = sum(sizes.values())
    for item, size in sizes.items():
        if not groups or (group_size >= min_size and 2 * remaining >= min_size):
            groups.append([])
            group_size = 0
        groups[-1].append(item)
        group_size += size
        remaining -= size
    return groups

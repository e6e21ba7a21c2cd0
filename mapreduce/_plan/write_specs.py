"""Share out a table's staged rows among the tasks that make its parts."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar, cast

from .._encoding.runfile import BlockIndex, Run
from ..write._table.sinks import Table
from ..write._table.staging import settle
from .job import Job
from .messages import WriteSpec
from .outcomes import TaskOutput

_LEAST_SHARE, _MOST_SHARE = 4 << 20, 256 << 20
_PARTS_IN_A_PORTION = 8  # each portion ends on a part that may be short

Item = TypeVar("Item")
Drafts = tuple[Run, ...]  # of one map or partition


def of_table(
    job: Job, name: str, maps: Sequence[TaskOutput], partitions: Sequence[TaskOutput], workers: int
) -> list[WriteSpec]:
    """`maps` and `partitions` have what each wrote to this output."""
    table, written = cast(Table, job.sinks[name]), [*maps, *partitions]
    whole = WriteSpec(name, json.dumps(settle(table, (it.columns for it in written), sum(it.pairs for it in written))))
    alone, merged = ([task.staged_runs for task in stage] for stage in (maps, partitions))
    if not (table._is_one_file and job.is_interleaved):
        alone, merged = alone + merged, []
    return list(
        _portions(table, whole, list(filter(None, alone)), tuple(run for own in merged for run in own), workers)
    ) or [whole._replace(even_if_empty=True)]


def _portions(
    table: Table, whole: WriteSpec, staged_runs: list[Drafts], merged: Drafts, workers: int
) -> Iterator[WriteSpec]:
    runs = [run for own in staged_runs for run in own]
    if table._is_one_file:
        yield whole._replace(groups=(*((run,) for run in runs), merged), even_if_empty=True)
        return
    share = min(_MOST_SHARE, max(_LEAST_SHARE, sum(run.index_offset for run in runs) // (2 * workers)))
    stretch = max(share, _PARTS_IN_A_PORTION * (table._part_size or 0))
    if table._partition_by:
        yield from _by_folder(whole, runs, share, stretch)
    elif table._part_size:
        for some in _stretches({own: sum(run.index_offset for run in own) for own in staged_runs}, stretch):
            yield whole._replace(groups=tuple((run,) for own in some for run in own))
    else:
        for own in staged_runs:
            yield whole._replace(groups=tuple((run,) for run in own), even_if_empty=table._has_empty_parts)


def _stretches(sizes: dict[Item, int], least: int) -> list[list[Item]]:
    """Of neighbours. A short one at the end joins the one before."""
    found: list[list[Item]] = []
    held, left = least, sum(sizes.values())
    for item, size in sizes.items():
        if not found or (held >= least and 2 * left >= least):
            found.append([])
            held = 0
        found[-1].append(item)
        held, left = held + size, left - size
    return found


def _by_folder(whole: WriteSpec, runs: list[Run], share: int, stretch: int) -> Iterator[WriteSpec]:
    """A large folder is shared out by run, and small ones go together. A block counts for its first folder."""
    sizes: dict[bytes, dict[Run, int]] = defaultdict(lambda: defaultdict(int))
    for run in runs:
        for folder, size in BlockIndex(run).weighted_keys():
            sizes[folder][run] += size
    everything, low, held = (tuple(runs),), None, 0
    for folder in sorted(sizes):
        size = sum(sizes[folder].values())
        if held >= share or size > stretch:
            yield whole._replace(groups=everything, keys=(low, folder))
            low, held = folder, 0
        if size > stretch:
            low = folder + b"\0"
            for some in _stretches({run: sizes[folder].get(run, 0) for run in runs}, stretch):
                yield whole._replace(groups=(tuple(some),), keys=(folder, low))
        else:
            held += size
    if runs:
        yield whole._replace(groups=everything, keys=(low, None))

"""Share out a table's drafts among the tasks that make its parts."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from .._shuffle.runfile import BlockIndex, Run
from ..write._drafts import settle
from ..write._table import Table
from .job import Job
from .messages import Outcome, Portion
from .stages import Stage

_LEAST_SHARE, _MOST_SHARE = 4 << 20, 256 << 20
_PARTS_IN_A_PORTION = 8  # each portion ends on a part that may be short


def write_stage(job: Job, maps: Sequence[Outcome], reduces: Sequence[Outcome], workers: int) -> Stage:
    portions = []
    for name, table in job.sinks.items():
        if isinstance(table, Table) and table._is_drafted:
            early, late = ([w for o in stage for w in o.written if w.output == name] for stage in (maps, reduces))
            columns = settle(table, (it.columns for it in early + late), sum(it.pairs for it in early + late))
            whole = Portion(name, json.dumps(columns), ())
            alone = [run for it in early for run in it.drafts]
            merged = [run for it in late for run in it.drafts]
            if not (table._is_one_file and job.is_interleaved):
                alone, merged = alone + merged, []
            portions += list(_portions(table, whole, alone, merged, workers)) or [whole._replace(even_if_empty=True)]
    return Stage("write", len(portions), portions=portions)


def _portions(table: Table, whole: Portion, runs: list[Run], merged: list[Run], workers: int) -> Iterator[Portion]:
    if table._is_one_file:
        yield whole._replace(groups=(*((run,) for run in runs), tuple(merged)), even_if_empty=True)
        return
    share = min(_MOST_SHARE, max(_LEAST_SHARE, sum(run.index_offset for run in runs) // (2 * workers)))
    stretch = max(share, _PARTS_IN_A_PORTION * (table._part_size or 0))
    if table._partition_by:
        yield from _by_folder(whole, runs, share, stretch)
    elif table._part_size:
        for some in _stretches({run: run.index_offset for run in runs}, stretch):
            yield whole._replace(groups=tuple((run,) for run in some))
    else:
        yield from (whole._replace(groups=((run,),), even_if_empty=table._has_empty_parts) for run in runs)


def _stretches(sizes: dict[Run, int], least: int) -> list[list[Run]]:
    """Of neighbours. A short one at the end joins the one before."""
    found: list[list[Run]] = []
    held, left = least, sum(sizes.values())
    for run, size in sizes.items():
        if not found or (held >= least and 2 * left >= least):
            found.append([])
            held = 0
        found[-1].append(run)
        held, left = held + size, left - size
    return found


def _by_folder(whole: Portion, runs: list[Run], share: int, stretch: int) -> Iterator[Portion]:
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

"""Hold all of the report's advice, and choose the advice that fits a job.

No other module gives advice. Each cure names the entry points that have it, the traits that it needs, and the traits of
a job that does it already. So a cure is never offered to a job that cannot use it. The text of a cure holds nothing of
the user's, and has its code in backquotes.
"""

from typing import Literal, NamedTuple

from .facts import EntryPoint, Facts, Trait

Cause = Literal[
    # Of idle workers.
    "one reader",
    "unsplittable file",
    "slow record",
    "large shard",
    "heavy key",
    "heavy partition",
    "few partitions",
    "few calls",
    "slow item",
    "held results",
    "slow iterator",
    "slow loop",
    # Of busy workers.
    "killed worker",
    "timeout",
    "starting",
    "waiting",
    "pickling",
    "row objects",
    "merge passes",
    "no folding",
    "own code",
    "short calls",
    "reading",
    "encoding",
    "shuffle",
    "writing",
]

_RUN: tuple[EntryPoint, ...] = ("run",)
_DATASET: tuple[EntryPoint, ...] = ("Dataset",)
_IMAP: tuple[EntryPoint, ...] = ("imap",)
_SHARDED = _RUN + _DATASET
_ALL = _SHARDED + _IMAP


class Cure(NamedTuple):
    """One piece of advice, for a job that has all the traits in `needs` and none of those in `unless`."""

    entry_points: tuple[EntryPoint, ...]
    text: str
    needs: tuple[Trait, ...] = ()
    unless: tuple[Trait, ...] = ()

    def fits(self, facts: Facts) -> bool:
        """Return whether a job can follow this advice, and does not yet."""
        has_needs = facts.traits.issuperset(self.needs)
        return facts.entry_point in self.entry_points and has_needs and facts.traits.isdisjoint(self.unless)


_SPLIT_THE_FILE = Cure(_SHARDED, "Split that input into several files, so that each worker can read its own.")
_READ_COLUMNS = Cure(
    _RUN,
    "Wrap the source in `read.columns` and call `emit_many`, so that no Python object is made for each row.",
    needs=("table rows",),
)
_KEEP_COLUMNS = Cure(
    _DATASET,
    "Where you can, replace `map` and `flat_map` by `assign`, `select` and `filter`, which keep rows as columns.",
    needs=("table rows", "row steps"),
)
_FOLD = (
    Cure(
        _RUN,
        "Reduce with an aggregate such as `agg.sum()`, or pass `combine`. Either shrinks the values in the map tasks.",
        needs=("reduce function", "foldable values"),
        unless=("folds", "sorted values"),
    ),
    Cure(
        _DATASET,
        "If aggregates can do the work of `map_groups`, use `group_by(...).agg(...)`, which shrinks each group in the "
        "map tasks.",
        needs=("reduce function", "foldable values"),
        unless=("folds", "sorted values"),
    ),
)
_BROADCAST = Cure(
    _DATASET,
    "If the right side of the join fits in memory, pass `broadcast=True`, which needs no shuffle.",
    needs=("broadcastable join",),
)
_LOOK_UP = Cure(
    _RUN, "If one input of the join fits in memory, load it into a dict and look keys up in the map.", needs=("join",)
)
_SEND_LESS = (
    Cure(_RUN, "Emit fewer or smaller pairs."),
    Cure(_DATASET, "Drop the rows and fields that you do not need as early as you can."),
)
_LOWER_BATCH = Cure(_IMAP, "Lower `batch`, so that the items are spread over more calls.", needs=("batches",))

CURES: dict[Cause, tuple[Cure, ...]] = {
    "one reader": (
        _SPLIT_THE_FILE,
        Cure(_SHARDED, "Or store it uncompressed, so that all workers can read it.", needs=("compressed input",)),
    ),
    "unsplittable file": (_SPLIT_THE_FILE._replace(unless=("first rows",)),),
    "slow record": (Cure(_SHARDED, "Workers cannot share a record, so split its work into several records."),),
    "large shard": (
        Cure(
            _SHARDED,
            "Set `shard_size` well below that size, so that more workers share those records.",
            unless=("shard_size", "first rows"),
        ),
        Cure(
            _SHARDED,
            "Lower `shard_size`, so that more workers share those records.",
            needs=("shard_size",),
            unless=("first rows",),
        ),
    ),
    "heavy key": (
        *_FOLD,
        _BROADCAST,
        _LOOK_UP,
        Cure(
            _SHARDED,
            "If that key can be handled in parts, split it into several keys, and merge their results afterwards.",
            unless=("join",),
        ),
    ),
    "heavy partition": (
        Cure(_RUN, "Change your `partitioner` to spread the keys more evenly.", needs=("partitioner", "several keys")),
        Cure(
            _SHARDED,
            "Raise `n_reducers` to several times the number of workers, so that slow keys are spread over more tasks.",
            needs=("several keys",),
            unless=("partitioner", "many partitions"),
        ),
    ),
    "few partitions": (Cure(_SHARDED, "Raise `n_reducers` to at least the number of workers."),),
    "few calls": (_LOWER_BATCH, Cure(_IMAP, "Split the work into more, smaller items.", unless=("batches",))),
    "slow item": (
        _LOWER_BATCH,
        Cure(_IMAP, "Workers cannot share an item, so split its work into several items.", unless=("batches",)),
        Cure(_IMAP, "Or put the slowest items first, so that the others run beside them.", needs=("started late",)),
    ),
    "held results": (
        Cure(_IMAP, "If your loop can take results in any order, pass `ordered=False`.", needs=("ordered",)),
    ),
    "slow iterator": (
        Cure(_IMAP, "Move the iterator's work into the function: yield paths or IDs, and let the function load them."),
    ),
    "slow loop": (Cure(_IMAP, "Move work from the body of your loop into the function, where it runs in parallel."),),
    "killed worker": (Cure(_ALL, "If memory ran out, lower `{workers_option}`."),),
    "timeout": (Cure(_ALL, "If the work was only slow, raise `task_timeout`."),),
    "starting": (
        Cure(
            _ALL,
            "If you run many jobs like this one, run them on a `Pool`, which starts its workers only once.",
            needs=("new workers",),
        ),
        Cure(_ALL, "Give your `setup` to that Pool, which calls it once for all jobs.", needs=("new workers", "setup")),
        Cure(_ALL, "Move the job's `setup` to your Pool, which calls it once for all jobs.", needs=("pool", "setup")),
    ),
    "waiting": (
        Cure(
            _RUN + _IMAP,
            "Pass `concurrency=32`, so that each worker has many calls waiting at once.",
            needs=("queued records",),
            unless=("concurrent", "seed"),
        ),
        Cure(
            _DATASET,
            "Pass `concurrency=32` to that step or to the Dataset, so that each worker has many calls waiting at once.",
            needs=("queued records",),
            unless=("concurrent",),
        ),
        Cure(  # `seed` rules out threads
            _IMAP,
            "Make the function async, so that each worker has many calls waiting at once.",
            needs=("queued records", "seed"),
            unless=("concurrent",),
        ),
        Cure(
            _ALL,
            "If what the calls wait for can take more of them, raise `concurrency` above {calls_at_once}.",
            needs=("queued records", "concurrent"),
        ),
    ),
    "pickling": (
        Cure(_RUN, "Emit tuples, dicts, named tuples or dataclasses of plain values, which are not pickled."),
        Cure(_DATASET, "Keep only plain values in rows, such as text, numbers, dates, lists and dicts."),
    ),
    "row objects": (_READ_COLUMNS, _KEEP_COLUMNS),
    "merge passes": (Cure(_SHARDED, "Raise `memory`."),),
    "no folding": _FOLD,
    "own code": (
        Cure(_ALL, 'To use all cores, remove `backend="inline"`.', needs=("inline",)),
        Cure(_ALL, "There is room for more workers, so raise `{workers_option}`.", needs=("spare workers",)),
    ),
    "short calls": (Cure(_IMAP, "Give each item more work, such as a whole range or file, or use a plain loop."),),
    "reading": (
        _READ_COLUMNS,
        _KEEP_COLUMNS,
        Cure(_SHARDED, "Compress the input with zstd, which is quicker to read.", needs=("slow input compression",)),
    ),
    "encoding": (
        *_SEND_LESS,
        Cure(
            _RUN,
            "If a record gives many pairs, emit them in one call of `emit_keys` or `emit_many`.",
            needs=("single emits",),
        ),
        Cure(_IMAP, "Send and return less: pass paths in place of contents, and return only what your loop needs."),
    ),
    "shuffle": (*_SEND_LESS, *_FOLD, _BROADCAST, _LOOK_UP),
    "writing": (
        Cure(_SHARDED, "Compress the output with zstd, which is quicker to write.", needs=("slow output compression",)),
    ),
}


def cures_for(cause: Cause, facts: Facts) -> list[str]:
    """Return the advice for a cause that fits a job. There may be none."""
    workers_option = "n_workers" if facts.entry_point == "imap" else "n_mappers"
    return [
        cure.text.format(workers_option=workers_option, calls_at_once=facts.calls_at_once)
        for cure in CURES[cause]
        if cure.fits(facts)
    ]

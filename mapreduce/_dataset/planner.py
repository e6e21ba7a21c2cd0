"""Fuse the steps of some datasets into jobs.

The planner goes through the steps once, each after its inputs, and keeps an *open* job for each. A step that takes one
row at a time joins that job: in its maps, or in its reduce if it has one. A step that needs a shuffle becomes the job's
own, unless it has one already. Where a step cannot join a job, that job is closed and stores its rows, and a new one
reads them. So does a job whose rows several steps read, which is therefore run only once.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from .._serialize.used_fields import used_fields
from ..read._head import Head
from ..read._source import Source
from . import fields
from .fields import Names, Needed
from .headers import is_read_once, names_in_headers
from .joins import Side
from .steps import (
    Assign,
    Concat,
    Distinct,
    Function,
    FunctionStep,
    Join,
    Limit,
    Map,
    MapBatches,
    Node,
    Read,
    Reorder,
    Select,
    Shuffle,
    ShuffleStep,
    Sort,
    Step,
)
from .stored import StoredSource

if TYPE_CHECKING:
    from ..write import Sink

# Up to so many first records are read by one task, so that no function is called on a row too many.
_LONGEST_HEAD = 1000


class Settings(NamedTuple):
    """The options that bear on a plan."""

    skips_records: bool
    has_side_outputs: bool  # that are written, and so must get their pairs from every row
    setup: object


@dataclass(eq=False)
class Placed:
    """A step, at its place in a job."""

    step: Step
    inputs: Sequence[Node] = ()  # of a join
    right: "PlannedJob | None" = None  # that gives the right side of a broadcast join


@dataclass(eq=False)
class Branch:
    """One input of a job, with the steps that its map does."""

    source: "Source | PlannedJob"
    steps: list[Placed] = field(default_factory=list)
    limit: int | None = None  # on the stored rows of that job
    side: Side = "left"  # if the job's shuffle is a join
    needed: Needed = None  # of the source's fields


@dataclass(eq=False)
class PlannedJob:
    """One job of a plan. Without a `sink`, it stores its rows."""

    branches: list[Branch]
    shuffle: Placed | None = None  # a broadcast join here stands for no shuffle: the job gives its right side
    after: list[Placed] = field(default_factory=list)  # the steps that its reduce does
    is_lone: bool = False  # its one step runs on many rows at once, or on batches whose rows may be skipped
    pair_limit: int | None = None
    sink: "Sink | None" = None
    needed: Needed = frozenset()  # of the fields of its rows

    @property
    def gives_right_side(self) -> bool:
        """Whether it gives the right side of a broadcast join, and so has no reduce."""
        return self.shuffle is not None and isinstance(self.shuffle.step, Join) and self.shuffle.step.broadcast

    @property
    def placed(self) -> list[Placed]:
        """All of its steps."""
        in_maps = [placed for branch in self.branches for placed in branch.steps]
        return [*in_maps, *filter(None, [self.shuffle]), *self.after]

    @property
    def earlier_jobs(self) -> "list[PlannedJob]":
        """The jobs whose rows it reads."""
        stored = [branch.source for branch in self.branches if isinstance(branch.source, PlannedJob)]
        return stored + [placed.right for placed in self.placed if placed.right is not None]


class Plan(NamedTuple):
    jobs: list[PlannedJob]  # in the order in which they run
    rows: Branch | None  # where the rows of the one dataset are stored, unless there are outputs
    names: Names  # of those rows' fields


def make_plan(targets: "Sequence[tuple[Node, Sink | None]]", settings: Settings) -> Plan:
    """Return the jobs that write each node's rows to its sink, or that store the rows of one node with none."""
    roots = [node for node, _ in targets]
    if not settings.skips_records and not settings.has_side_outputs:
        roots = _with_early_limits(roots)
    planner = _Planner(roots, settings)
    rows = None
    for node, (_, sink) in zip(roots, targets, strict=True):
        job = planner.take(node)
        if sink is None:
            rows = planner.stored(job)
            if settings.has_side_outputs and not planner.jobs:  # a job must publish them, though they are empty
                planner.jobs.append(job)
                rows = Branch(job)
        else:
            job.sink = sink
            planner.jobs.append(job)
    for job in planner.jobs:
        if job.sink is not None or (rows is not None and job is rows.source):
            job.needed = None
    for job in reversed(planner.jobs):
        planner.settle_needed(job)
    return Plan(planner.jobs, rows, planner.names[roots[0]])


def in_order(roots: Sequence[Node]) -> list[Node]:
    """Return the nodes that the roots come from, each once and after its inputs."""
    ordered: dict[Node, None] = {}
    pending = [(node, False) for node in reversed(roots)]
    while pending:
        node, has_inputs = pending.pop()
        if has_inputs:
            ordered[node] = None
        elif node not in ordered:
            pending.append((node, True))
            pending += [(source, False) for source in reversed(node.inputs)]
    return list(ordered)


def _count_readers(roots: Sequence[Node]) -> Counter[Node]:
    return Counter([*roots, *(source for node in in_order(roots) for source in node.inputs)])


def _with_early_limits(roots: Sequence[Node]) -> list[Node]:
    """Move each limit before the steps that give one row for each, where it spares them the other rows."""
    readers = _count_readers(roots)
    moved: dict[Node, Node] = {}
    for node in in_order(roots):
        passed = []
        inputs = node.inputs
        if isinstance(node.step, Limit):
            (source,) = inputs
            while isinstance(source.step, Map | Assign | Select) and readers[source] == 1:
                passed.append(source.step)
                (source,) = source.inputs
            is_head = isinstance(source.step, Read) and len(source.step.sources) == 1
            if isinstance(source.step, Sort | Limit | Shuffle) or (is_head and node.step.rows <= _LONGEST_HEAD):
                inputs = (source,)
            else:
                passed = []
        moved[node] = Node(node.step, *(moved[source] for source in inputs))
        for step in reversed(passed):
            moved[node] = Node(step, moved[node])
    return [moved[node] for node in roots]


class _Planner:
    def __init__(self, roots: Sequence[Node], settings: Settings) -> None:
        self._settings = settings
        self._open: dict[Node, PlannedJob] = {}
        self._seen_names: dict[Node, Names] = {}
        self.jobs: list[PlannedJob] = []  # that are closed
        self.names: dict[Node, Names] = {}  # of the fields of each node's rows, where its steps name them all
        readers = _count_readers(roots)
        for node in in_order(roots):
            self.names[node] = fields.names_after(node.step, [self.names[source] for source in node.inputs])
            job = self._extended(node)
            if readers[node] > 1 and not _can_be_read_again(job):
                job = PlannedJob([self.stored(job)])
            self._open[node] = job

    def take(self, node: Node) -> PlannedJob:
        """Return the open job that gives a node's rows, for one of its readers to extend."""
        job = self._open[node]
        return replace(job, branches=[replace(branch, steps=branch.steps.copy()) for branch in job.branches])

    def stored(self, job: PlannedJob, pair_limit: int | None = None) -> Branch:
        """Close a job, unless it does nothing but read stored rows, and return a branch that reads its rows."""
        if len(job.branches) == 1 and not job.placed and _is_stored(job.branches[0].source):
            return job.branches[0]
        job.pair_limit = pair_limit
        self.jobs.append(job)
        return Branch(job)

    def _branches(self, job: PlannedJob) -> list[Branch]:
        """Return branches that give an open job's rows, and can take more steps."""
        if job.shuffle is None and not job.is_lone:
            return job.branches
        return [self.stored(job)]

    def _extended(self, node: Node) -> PlannedJob:
        """Return the open job that gives a node's rows."""
        step = node.step
        if isinstance(step, Read):
            return PlannedJob([Branch(source) for source in step.sources])
        step = _with_proofs(step, self._settings.setup)
        job, *others = map(self.take, node.inputs)
        match step:
            case Concat():
                return PlannedJob([branch for each in (job, *others) for branch in self._branches(each)])
            case Limit(rows):
                return PlannedJob([self._limited(job, rows)])
            case Join():
                return self._joined(step, node, job, others[0])
            case Shuffle():  # which needs each row's index
                return PlannedJob([self.stored(job)], Placed(step))
            case Distinct():
                first_rows = PlannedJob(self._branches(job), Placed(step))
                return PlannedJob([self.stored(first_rows)], Placed(Reorder()))
        if isinstance(step, ShuffleStep):
            return PlannedJob(self._branches(job), Placed(step))
        if isinstance(step, FunctionStep) and self._needs_own_job(step):
            branches = [self.stored(job)] if job.placed else job.branches
            return PlannedJob([replace(branch, steps=[Placed(step)]) for branch in branches], is_lone=True)
        return self._fused(job, Placed(step))

    def _needs_own_job(self, step: FunctionStep) -> bool:
        return step.function.is_concurrent or (isinstance(step, MapBatches) and self._settings.skips_records)

    def _fused(self, job: PlannedJob, placed: Placed) -> PlannedJob:
        if job.shuffle is not None and not self._settings.skips_records:  # only a map can skip a row
            return replace(job, after=[*job.after, placed])
        branches = self._branches(job)
        for branch in branches:
            branch.steps.append(placed)
        return PlannedJob(branches)

    def _joined(self, step: Join, node: Node, left: PlannedJob, right: PlannedJob) -> PlannedJob:
        step = step._replace(left_fields=self.names[node.inputs[0]], right_fields=self.names[node.inputs[1]])
        if step.how in ("left", "full"):
            step = step._replace(right_fields_if_empty=self._names_seen_in(node.inputs[1]))
        if step.how == "full":
            step = step._replace(left_fields_if_empty=self._names_seen_in(node.inputs[0]))
        if step.broadcast:
            table = PlannedJob([replace(each, side="right") for each in self._branches(right)], Placed(step))
            self.jobs.append(table)
            return self._fused(left, Placed(step, node.inputs, table))
        lefts = self._branches(left)
        rights = [replace(branch, side="right") for branch in self._branches(right)]
        return PlannedJob(lefts + rights, Placed(step, node.inputs))

    def _limited(self, job: PlannedJob, rows: int) -> Branch:
        source = job.branches[0].source
        is_whole_source = len(job.branches) == 1 and not job.placed and not _is_stored(source)
        if isinstance(source, Source) and is_whole_source:
            if rows <= _LONGEST_HEAD:
                return Branch(Head(source, rows))
            job.branches[0].source = source._limited_to(rows)
        if job.shuffle is not None and isinstance(job.shuffle.step, Sort) and not job.after:
            job.shuffle = Placed(job.shuffle.step._replace(limit=rows))
        can_stop_early = job.shuffle is None and not self._settings.has_side_outputs
        branch = self.stored(job, pair_limit=rows if can_stop_early else None)
        return replace(branch, limit=rows if branch.limit is None else min(rows, branch.limit))

    # Which fields each job needs, once those of all later ones are known.

    def settle_needed(self, job: PlannedJob) -> None:
        """Work out the fields that a job needs of its sources, and tell the jobs whose rows it reads."""
        # The results of a concurrent step are often paid for, so a change to a later step must not cost its cache.
        needed = None if job.is_lone else self._needed_before(job.after, job.needed)
        by_side = {"left": needed, "right": needed}
        if job.shuffle is not None:
            step = job.shuffle.step
            if not isinstance(step, Join):
                by_side["left"] = fields.needed_before(step, needed)
            elif not step.broadcast:
                by_side["left"], by_side["right"] = self._needed_by_join(job.shuffle, needed)
        for branch in job.branches:
            branch.needed = self._needed_before(branch.steps, by_side[branch.side])
            if isinstance(branch.source, PlannedJob):
                # A row that is skipped is reported with all of its fields.
                may_skip = self._settings.skips_records
                branch.source.needed = None if may_skip else fields.union(branch.source.needed, branch.needed)

    def _needed_before(self, steps: Sequence[Placed], needed: Needed) -> Needed:
        for placed in reversed(steps):
            if placed.right is None:
                needed = fields.needed_before(placed.step, needed)
            else:
                needed, of_right = self._needed_by_join(placed, needed)
                placed.right.needed = fields.union(placed.right.needed, of_right)
        return needed

    def _needed_by_join(self, placed: Placed, needed: Needed) -> tuple[Needed, Needed]:
        step = placed.step
        assert isinstance(step, Join)
        if needed is None or not step.merges_rows:
            return fields.needed_by_join(step, needed, None, None)
        left, right = map(self._names_seen_in, placed.inputs)
        return fields.needed_by_join(step, needed, left, right)

    def _names_seen_in(self, last: Node) -> Names:
        """Return the fields of a node's rows, with a look at the headers of its files where that is needed."""
        seen = self._seen_names
        for node in in_order([last]):
            if node in seen:
                continue
            if isinstance(node.step, Read):
                seen[node] = node.step.names or names_in_headers(node.step.sources)
            else:
                seen[node] = fields.names_after(node.step, [seen[source] for source in node.inputs])
        return seen[last]


def _with_proofs(value: Any, setup: object) -> Any:
    """Return a step, or a part of one, in which each function has the fields that it is proven to use."""
    if isinstance(value, Function):
        return value._replace(fields=used_fields(value.call, setup=setup))
    if not isinstance(value, tuple):
        return value
    parts = [_with_proofs(part, setup) for part in value]
    return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)


def _is_stored(source: "Source | PlannedJob") -> bool:
    return isinstance(source, PlannedJob | StoredSource)


def _can_be_read_again(job: PlannedJob) -> bool:
    """Return whether an open job does nothing but read sources, and none of those is used up by that."""
    return not job.placed and not any(is_read_once(branch.source) for branch in job.branches)

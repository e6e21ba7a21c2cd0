"""Run the jobs of a plan in turn, as one group on one pool."""

import copy
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import agg
from .._api import outputs
from .._api.options import check_options
from .._api.pool import Pool
from .._api.result import Result
from .._driver.job_group import GroupedRunner, JobGroup
from .._driver.options import Options
from .._driver.results import JobResults, Stats
from .._driver.skipped import concatenate as concatenate_skipped
from .._native import loops
from .._plan.job import SKIPPED
from .._plan.outcomes import Outcome, total_counters
from .._plan.task_code import MapCode
from .._shuffle.aggregates import Aggregates
from .._types.stated_columns import StatedColumns
from ..errors import InputError, TaskError
from ..read._batches import RowBatches
from ..read._source import Source
from . import advice, fields
from .arguments import run_arguments
from .broadcast import BroadcastTable
from .explain import report_traits, step_rows
from .joins import SideFacts
from .lineage import columns_of_job
from .planner import Branch, Placed, Plan, PlannedJob, Settings, make_plan
from .steps import (
    Aggregate,
    Distinct,
    FunctionStep,
    Join,
    MapBatches,
    MapGroups,
    Node,
    Reorder,
    Shuffle,
    ShuffleStep,
    Step,
    describe,
)
from .stored import StoredRows, StoredSource
from .task_code import FusedMap, FusedReduce, LoneMap

if TYPE_CHECKING:
    from ..write import Sink


class Finished(NamedTuple):
    """What a plan has given."""

    totals: JobResults  # of all its jobs together
    rows: StoredRows | None  # unless it had outputs
    names: fields.Names  # of those rows' fields


def plan_for(targets: "Sequence[tuple[Node, Sink | None]]", options: Mapping[str, Any], *, publishes: bool) -> Plan:
    """Return the plan for some datasets' rows. Only an action that `publishes` writes the side outputs."""
    has_side_outputs = publishes and bool(options.get("side_outputs") or options.get("skipped_output"))
    return make_plan(targets, Settings(bool(options.get("skip_bad_records")), has_side_outputs, options.get("setup")))


def execute(
    targets: "Sequence[tuple[Node, Sink | None]]",
    options: Mapping[str, Any],
    ignored_options: Collection[str],
    *,
    publishes: bool,
) -> Finished:
    """Plan and run the jobs that write each node's rows to its sink, or that store the rows of one node with none.

    An error mentions the `ignored_options`, which the user has set where they do not count.
    """
    with ExitStack() as stack:
        given = dict(options)
        dropped = [] if publishes else list(given.pop("side_outputs", None) or ())
        if not publishes:
            given.pop("skipped_output", None)
        plan = plan_for(targets, options, publishes=publishes)
        shared = check_options(run_arguments(given))
        sinks = [*(sink for _, sink in targets if sink is not None), *shared.job.side_outputs.values()]
        outputs.check_apart(sinks)
        if shared.report is not None:
            outputs.check_report(shared.report, sinks)
        if len(plan.jobs) > 1 and shared.backend == "processes":
            given["backend"] = stack.enter_context(Pool(shared.n_mappers))
        execution = _Execution(plan, given, dropped)
        group = stack.enter_context(JobGroup(shared, sinks, partial(step_rows, plan, execution.results)))
        group.finish_killed_commits()
        try:
            return execution.run(group, [sink for _, sink in targets if sink is not None], shared.job.side_outputs)
        except BaseException as error:
            execution.close()
            if ignored_options and isinstance(error, TaskError | InputError):
                first_line, newline, rest = str(error).partition("\n")
                error.args = (f"{first_line}. {advice.for_ignored_options(ignored_options)}{newline}{rest}",)
            raise


class _Execution:
    """Makes each planned job a real one, once the rows that it reads are there."""

    def __init__(self, plan: Plan, given: Mapping[str, Any], dropped_outputs: Sequence[str]) -> None:
        self._plan = plan
        self._given = given
        self._dropped_outputs = dropped_outputs
        self._stored: dict[PlannedJob, StoredRows] = {}
        self._records_skipped = 0
        self._files_skipped = 0
        self.results: dict[PlannedJob, JobResults] = {}

    def run(self, group: JobGroup, sinks: "Sequence[Sink]", side_outputs: "Mapping[str, Sink]") -> Finished:
        plan = self._plan
        last_readers = {earlier: job for job in plan.jobs for earlier in job.earlier_jobs}
        for job in plan.jobs:
            runner = GroupedRunner(
                self._options_for(job),
                group,
                is_last=job is plan.jobs[-1],
                traits=report_traits(job),
                find_stated=partial(self._columns_of, job) if _writes_rows_as_they_are(job) else None,
            )
            try:
                runner.start()
                runner.finish(partial(self._keep, job))
            finally:
                runner.advance_rngs()
            for earlier in job.earlier_jobs:
                if last_readers[earlier] is job and earlier in self._stored:
                    self._stored.pop(earlier).result.close()

        paths = group.paths or {}
        totals = self._totals(
            [path for sink in sinks for path in paths[sink.directory]],
            {
                name: paths[sink.directory]
                for name, sink in side_outputs.items()
                if sink.directory in paths and name != SKIPPED
            },
        )
        return Finished(totals, None if plan.rows is None else self._rows_of(plan.rows), plan.names)

    def close(self) -> None:
        """Remove all stored rows."""
        while self._stored:
            self._stored.popitem()[1].result.close()

    def _keep(self, job: PlannedJob, results: JobResults) -> None:
        """Keep what a job has given, for the jobs after it."""
        self.results[job] = results
        records = sum(len(outcome.skipped) for outcome in results.maps)
        self._records_skipped += records
        self._files_skipped += len(results.skipped) - records
        if results.stored is not None:
            counts = tuple(outcome.pairs for outcome in results.reduces or results.maps)
            columns = self._columns_of(job, results.maps)
            self._stored[job] = StoredRows(Result(results), results.stored[0], counts, self._origin_of(job), columns)

    def _columns_of(self, job: PlannedJob, maps: Sequence[Outcome]) -> StatedColumns:
        return columns_of_job(job, maps, self._stored.__getitem__)

    def _origin_of(self, job: PlannedJob) -> str:
        """Return the words for the user's step that made a job's rows."""
        if not job.placed:
            return "the input"
        step = job.placed[-1].step
        return self._rows_of(job.branches[0]).origin if isinstance(step, Reorder) else describe(step)

    def _rows_of(self, branch: Branch) -> StoredRows:
        if isinstance(branch.source, PlannedJob):
            return self._stored[branch.source].first(branch.limit)
        assert isinstance(branch.source, StoredSource)
        return branch.source.rows.first(branch.limit)

    def _totals(self, paths: list[str], side_paths: dict[str, list[str]]) -> JobResults:
        every = list(self.results.values())
        maps = list(chain.from_iterable(results.maps for results in every))
        reduces = list(chain.from_iterable(results.reduces for results in every))
        stats = Stats._make(sum(getattr(results.stats, name) for results in every) for name in Stats._fields)
        return JobResults(
            paths=paths,
            side_paths=side_paths,
            pair_count=sum(results.pair_count for job, results in self.results.items() if job.sink is not None),
            counters=total_counters([outcome for results in every for outcome in (*results.maps, *results.reduces)]),
            skipped=concatenate_skipped([results.skipped for results in every]),
            stats=stats._replace(
                compiled=all(results.stats.compiled for results in every),
                merge_passes=max((results.stats.merge_passes for results in every), default=0),
            ),
            stored=None,
            maps=maps,
            reduces=reduces,
        )

    # From a planned job to a real one.

    def _options_for(self, job: PlannedJob) -> Options:
        given = dict(self._given)
        shuffle: Any = None if job.shuffle is None else job.shuffle.step
        has_reduce = shuffle is not None and not job.gives_right_side
        passes_results = has_reduce and _can_pass_results(job)
        sources = [self._source_of(job, branch) for branch in job.branches]
        given |= {"inputs": sources, "output": _sink_of(job, passes_results=passes_results), "concurrency": None}
        for name, used in (("skip_bad_records", self._records_skipped), ("skip_bad_files", self._files_skipped)):
            given[name] = given.get(name, 0) - used
        if len(self._plan.jobs) > 1 and given.get("name"):
            given["name"] += f", job {self._plan.jobs.index(job) + 1}"
        if not any(fields.has_function(placed.step) for placed in job.placed) and not _runs_user_code(sources):
            given["setup"] = None
        is_async = False
        if job.is_lone:
            step = job.placed[0].step
            assert isinstance(step, FunctionStep)
            given["concurrency"], is_async = step.function.concurrency, step.function.is_async

        options = check_options(run_arguments(given))
        real = options.job._replace(
            maps=tuple(self._map_of(job, branch) for branch in job.branches),
            map_is_async=(is_async,) * len(sources),
            pair_limit=job.pair_limit,
        )
        if has_reduce:
            reduce = self._reduce_of(job, shuffle, passes_results=passes_results)
            real = real._replace(
                reduce=reduce,
                partitioner="range",
                combine=sum if reduce.aggregates is None and _counts_only(shuffle) else None,
                sort_values=isinstance(shuffle, MapGroups) and bool(shuffle.sort_by),
            )
            if isinstance(shuffle, Join):
                sides = tuple(branch.side for branch in job.branches)
                real = real._replace(input_names=sides, join_inputs=("left", "right"))
        return options._replace(job=real, policy=options.policy._replace(is_concurrent=real.is_concurrent))

    def _source_of(self, job: PlannedJob, branch: Branch) -> Source:
        source = branch.source
        if isinstance(source, PlannedJob | StoredSource):
            is_numbered = job.shuffle is not None and isinstance(job.shuffle.step, Shuffle)
            source = StoredSource(self._rows_of(branch), is_numbered=is_numbered)
        if job.is_lone and isinstance(step := branch.steps[0].step, MapBatches):
            return RowBatches(source, step.size)
        return source

    def _map_of(self, job: PlannedJob, branch: Branch) -> MapCode:
        steps = list(map(self._step_of, branch.steps))
        if job.is_lone:
            assert isinstance(steps[0], FunctionStep)
            return LoneMap(steps[0], self._dropped_outputs)
        shuffle: Any = None if job.shuffle is None else job.shuffle.step
        all_steps = steps if shuffle is None else [*steps, shuffle]
        # A function that works on a whole block cannot stop at a limit, or skip a row.
        stops_early = job.pair_limit is not None and any(map(fields.has_function, steps))
        return FusedMap(
            steps,
            shuffle,
            side=branch.side,
            fields=branch.needed,
            takes_columns=self._take_columns(all_steps) and not stops_early and not self._given.get("skip_bad_records"),
            dropped_outputs=self._dropped_outputs,
        )

    def _reduce_of(self, job: PlannedJob, shuffle: ShuffleStep, *, passes_results: bool) -> FusedReduce:
        aggregates = None
        if isinstance(shuffle, Distinct):
            aggregates = Aggregates(agg.first())
        elif isinstance(shuffle, Aggregate) and (passes_results or not _needs_no_aggregates(shuffle)):
            aggregates = Aggregates(dict(shuffle.aggregates))
        steps = list(map(self._step_of, job.after))
        return FusedReduce(
            shuffle,
            steps,
            aggregates=aggregates,
            passes_results=passes_results,
            takes_columns=self._take_columns(steps),
            dropped_outputs=self._dropped_outputs,
        )

    def _take_columns(self, steps: Sequence[Step]) -> bool:
        """Return whether fused steps may work on blocks. That would change the order of two functions' side pairs."""
        if self._given.get("side_outputs") and sum(map(fields.has_function, steps)) > 1:
            return False
        return all(map(fields.takes_columns, steps))

    def _step_of(self, placed: Placed) -> Step:
        """Return a step, with its table if it is a broadcast join."""
        step, right = placed.step, placed.right
        if right is None:
            return step
        assert isinstance(step, Join)
        rows = self._stored[right]
        notes = [note for outcome in self.results[right].maps for _, note in outcome.notes]
        facts = SideFacts(step, "right", notes, loops.Codec(rows.pairs.classes))
        return step._replace(table=BroadcastTable(step, rows.read_pairs(), facts))


def _counts_only(step: ShuffleStep) -> bool:
    return isinstance(step, Aggregate) and fields.counts_only(step)


def _needs_no_aggregates(step: Aggregate) -> bool:
    """Return whether the plain shuffle gives all that a step needs, which it does faster than aggregates."""
    return fields.counts_only(step) or fields.collected_field(step) is not None


def _runs_user_code(sources: Sequence[Source]) -> bool:
    return any(source._runs_user_code for source in sources)


def _can_pass_results(job: PlannedJob) -> bool:
    """Return whether a job's table can make its rows from the keys and the aggregates, with no call for each."""
    if job.shuffle is None or not isinstance(job.shuffle.step, Aggregate) or job.after:
        return False
    shape = getattr(job.sink, "_shape", None)
    return len(job.shuffle.step.keys) > 1 and shape is not None and shape.takes_dicts  # one key might be a tuple


def _writes_rows_as_they_are(job: PlannedJob) -> bool:
    """Return whether a job writes a table whose columns are the fields of its rows."""
    return isinstance(getattr(getattr(job.sink, "_shape", None), "value_names", None), str)


def _sink_of(job: PlannedJob, *, passes_results: bool) -> "Sink | None":
    """Return a job's sink. A table gets no column for the key, unless the job passes it its groups' keys."""
    sink: Any = job.sink
    if not hasattr(sink, "_shape"):
        return job.sink
    from ..write._table.rows import RowShape

    key: tuple[str, ...] = ()
    if passes_results:
        assert job.shuffle is not None and isinstance(job.shuffle.step, Aggregate)
        key = tuple(name for name, _ in job.shuffle.step.keys)
    sink = copy.copy(sink)
    sink._shape = RowShape(key, sink._shape.value_names)
    return sink  # type: ignore[no-any-return]

"""Describe a plan: as text for `explain`, and with the rows of each step for the report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._plan.outcomes import Outcome
from ..errors import redact
from ..read._head import Head
from .planner import Branch, Placed, Plan, PlannedJob
from .steps import FlatMap, Join, Map, MapGroups, describe, describe_source

if TYPE_CHECKING:
    from .._driver.results import JobResults
    from .._report.facts import Trait
    from .._report.page import StepRows


def explain(plan: Plan) -> str:
    """Return the jobs of a plan, each with its steps."""
    numbers = {job: number for number, job in enumerate(plan.jobs, 1)}
    lines = []
    for job, number in numbers.items():
        lines.append(f"job {number}")
        for branch in job.branches:
            lines.append(f"  {_describe_input(branch, numbers)}")
            lines += [f"    {_describe_placed(placed, numbers)}" for placed in branch.steps]
        if job.shuffle is not None and not job.gives_right_side:
            lines.append(f"  shuffle for {describe(job.shuffle.step)}")
            lines += [f"    {_describe_placed(placed, numbers)}" for placed in job.after]
        lines.append(f"  {_describe_output(job)}")
    if plan.rows is not None and (plan.rows.limit is not None or not plan.jobs):
        lines.append(_describe_input(plan.rows, numbers))
    return "\n".join(lines)


def _describe_input(branch: Branch, numbers: Mapping[PlannedJob, int]) -> str:
    source, limit = branch.source, branch.limit
    if isinstance(source, Head):
        limit, source = source._count, source._source
    words = f"the rows of job {numbers[source]}" if isinstance(source, PlannedJob) else describe_source(source)
    if limit is not None:
        words = f"the first {limit:,} of {words}"
    if branch.needed is not None and not isinstance(source, PlannedJob):
        words += f", using {', '.join(sorted(branch.needed)) or 'no field'}"
    return f"read {words}"


def _describe_placed(placed: Placed, numbers: Mapping[PlannedJob, int]) -> str:
    if placed.right is None:
        return describe(placed.step)
    return f"{describe(placed.step)} with the rows of job {numbers[placed.right]}"


def _describe_output(job: PlannedJob) -> str:
    if job.sink is not None:
        return f"write {redact(job.sink.directory)}"
    if job.gives_right_side:
        return "keep the rows in memory"
    if job.pair_limit is not None:
        return f"store the rows, and stop after {job.pair_limit:,}"
    return "store the rows"


def report_traits(job: PlannedJob) -> "list[Trait]":
    """Return what the report must know of a job's steps to choose its advice."""
    traits: list[Trait] = []
    shuffle = None if job.shuffle is None else job.shuffle.step
    if isinstance(shuffle, MapGroups):
        traits.append("reduce function")
    if isinstance(shuffle, Join) and not shuffle.broadcast and shuffle.how != "full":
        traits.append("broadcastable join")
    if any(isinstance(placed.step, Map | FlatMap) for branch in job.branches for placed in branch.steps):
        traits.append("row steps")
    return traits


def step_rows(plan: Plan, results: "Mapping[PlannedJob, JobResults]") -> "list[StepRows]":
    """Return each step of a plan, with the rows that went in and came out if its job has finished and counted them."""
    from .._report.page import StepRows

    numbers = {job: number for number, job in enumerate(plan.jobs, 1)}
    return [
        StepRows(number, *line) for job, number in numbers.items() for line in _lines(job, numbers, results.get(job))
    ]


def _lines(
    job: PlannedJob, numbers: Mapping[PlannedJob, int], results: "JobResults | None"
) -> Iterator[tuple[str, int | None, int | None]]:
    given = results.pair_count if results else None
    emitted: list[int | None] = []
    for index, branch in enumerate(job.branches):
        counts = _total_counts(results.maps if results else None, index, len(branch.steps) + 1)
        if job.is_lone:
            counts = [results.stats.records, given] if results and len(job.branches) == 1 else [None, None]
        yield _describe_input(branch, numbers), None, counts[0]
        for position, placed in enumerate(branch.steps):
            yield _describe_placed(placed, numbers), counts[position], counts[position + 1]
        emitted.append(counts[-1])
    if job.shuffle is not None and not job.gives_right_side:
        counts = [*_total_counts(results.reduces if results else None, 0, len(job.after) + 1)[:-1], given]
        known = [count for count in emitted if count is not None]
        yield describe(job.shuffle.step), sum(known) if len(known) == len(emitted) else None, counts[0]
        for position, placed in enumerate(job.after):
            yield _describe_placed(placed, numbers), counts[position], counts[position + 1]
    yield _describe_output(job), given, None


def _total_counts(outcomes: Sequence[Outcome] | None, input_index: int, operators: int) -> list[int | None]:
    """Return the rows that went into each operator of one input. A task from the cache may not have counted them."""
    notes: list[Any] = [note for outcome in outcomes or () for index, note in outcome.notes if index == input_index]
    if outcomes is None or not all(len(note.get("counts") or ()) == operators for note in notes):
        return [None] * operators
    return [sum(note["counts"][position] for note in notes) for position in range(operators)]

"""Write the report's opening, which says what held the job back and what to do about it.

Each `_check_` function, here and in `imbalance`, looks for one cause of slowness and estimates the wall time that it
cost. The costliest findings are reported, each with the `cures` that fit the job. If no finding is significant, the
opening says where most of the time went.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .._plan.messages import TIMED_OUT
from . import units
from .cures import Cause, cures_for
from .findings import Finding
from .history import History
from .imbalance import find_imbalances
from .profile import ACTIVITIES
from .source_lines import describe_line
from .status import Status

_MOST_FINDINGS = 3
_LITTLE_SECONDS = 0.1
_SHORT_JOB_SECONDS = 1.0  # below which the start of workers is much of a job's time
_MANY_ROWS = 1_000_000
_MANY_CALLS = 50_000
_SHORT_CALL_SECONDS = 5e-6
_MOSTLY_WAITING = 0.8
_MUCH_STARTING = 1 / 3  # of workers' time. A smaller share would hide what took most of a short job's time
_SLOW_LINE = 0.1  # of workers' time in a pipeline

_ACTIVITY_WORDS: dict[str, tuple[str, Cause | None]] = {
    "starting": ("imports and setup", "starting"),
    "reading": ("reading the input", "reading"),
    "map": ("mapping records", None),
    "encoding": ("encoding values to send them on", "encoding"),
    "shuffle": ("the shuffle, which sorts and merges by key", "shuffle"),
    "reduce": ("reducing values", None),
    "writing": ("writing the output", "writing"),
    "waiting": ("waiting", None),
}


class Paragraph(NamedTuple):
    """One paragraph of the opening. `finding` may hold the user's text, and `advice` has its code in backquotes."""

    finding: str
    advice: str = ""


def diagnose(history: History, status: Status, *, tells_startup: bool = True) -> list[Paragraph]:
    """Return the opening for a job that has ended. It has at least one paragraph.

    Without `tells_startup`, imports and setup are never named as the cause.
    """
    is_stopped_loop = status.phase == "cancelled" and history.facts.entry_point == "imap"
    findings = []
    if status.phase != "done":
        findings.append(Finding(0, _describe_early_end(history, status)))
    elif history.cache_misses:
        findings.append(Finding(0, f"Work missed the cache, {history.cache_misses[0]}."))
    if status.phase == "done" or (is_stopped_loop and history.spans):
        causes = _significant_findings(history, status, status.seconds)
        causes = [finding for finding in causes if tells_startup or finding.cause != "starting"]
        findings += causes or [_where_most_time_went(history, status, tells_startup)]
        has_named_a_line = not causes or any(finding.cause == "waiting" for finding in causes)
        if not has_named_a_line and (own_code := _describe_own_code(history)):
            findings.append(Finding(0, own_code))
    return _with_cures(history, findings)


def diagnose_pipeline(jobs: Sequence[tuple[History, Status]]) -> tuple[int, list[Paragraph]]:
    """Return the index of the job that a pipeline's opening is about, and the opening.

    That job is the one that failed, or else the slowest. Imports and setup do not count for the choice, since workers
    pay for them once, in whichever job first needs them. They are told for the whole pipeline, as its slowest line is.
    """
    if len(jobs) == 1:
        return 0, diagnose(*jobs[0])
    for index, (history, status) in enumerate(jobs):
        if status.phase != "done":
            return index, [Paragraph(f"The pipeline ended in job {index + 1}."), *diagnose(history, status)]

    working_seconds = [status.seconds - _startup_seconds(history) for history, status in jobs]
    leading = working_seconds.index(max(working_seconds))
    history, status = jobs[leading]
    times = f"{units.duration(status.seconds)} of the pipeline's {units.duration(sum(job[1].seconds for job in jobs))}"
    is_longest = status.seconds == max(job[1].seconds for job in jobs)
    subject = "Job" if is_longest else "Apart from imports and setup, job"
    return leading, [
        Paragraph(f"{subject} {leading + 1} took the longest: {times}. In that job:"),
        *diagnose(history, status, tells_startup=False),
        *_pipeline_costs([history for history, _ in jobs], leading),
    ]


def _pipeline_costs(histories: Sequence[History], leading: int) -> Iterator[Paragraph]:
    """Describe the slowest line if it is outside the leading job, and the imports and setup of all jobs."""
    all_seconds = sum(history.profile.seconds() for history in histories)
    lines = [(line, index) for index, history in enumerate(histories) for line in history.profile.user_lines()[:1]]
    if lines:
        line, index = max(lines, key=lambda pair: pair[0].seconds)
        if index != leading and line.seconds >= max(_LITTLE_SECONDS, _SLOW_LINE * all_seconds):
            yield Paragraph(
                f"The pipeline's slowest line took about {line.seconds / all_seconds:.0%} of workers' time, in job "
                f"{index + 1}. It is in {describe_line(line)}"
            )
    starting = sum(history.profile.seconds("starting") for history in histories)
    if starting >= max(_LITTLE_SECONDS, _MUCH_STARTING * all_seconds):
        text = f"In the whole pipeline, imports and setup took about {starting / all_seconds:.0%} of workers' time."
        yield from _with_cures(max(histories, key=_startup_seconds), [Finding(0, text, "starting")])


def _startup_seconds(history: History) -> float:
    """Return the wall time that a job spent on imports and `setup`."""
    return history.profile.seconds("starting") / max(1, history.mappers)


def diagnose_minor_job(history: History, status: Status, total_seconds: float) -> list[Paragraph]:
    """Return only what matters of a finished job in a pipeline of this length. That may be nothing."""
    misses = [Finding(0, f"Work missed the cache, {reason}.") for reason in history.cache_misses[:1]]
    return _with_cures(history, [*misses, *_significant_findings(history, status, total_seconds)])


def _with_cures(history: History, findings: Iterable[Finding]) -> list[Paragraph]:
    """Return a paragraph for each finding. No cure is given twice."""
    facts, paragraphs = history.all_facts(), []
    given: set[str] = set()
    for finding in findings:
        cures = [] if finding.cause is None else cures_for(finding.cause, facts.with_traits(*finding.traits))
        paragraphs.append(Paragraph(finding.text, " ".join(cure for cure in cures if cure not in given)))
        given.update(cures)
    return paragraphs


def _describe_early_end(history: History, status: Status) -> str:
    after = f"after {units.duration(status.seconds)}"
    if history.facts.entry_point == "imap":
        ended = "failed" if status.phase == "failed" else "was stopped early,"
        return f"The job {ended} {after}, with {units.counted(status.maps.items_done, 'item')} done."
    ended = "failed" if status.phase == "failed" else "was cancelled"
    done = status.maps.tasks_done + status.reduces.tasks_done
    return f"The job {ended} {after}, with {done:,} of {status.maps.tasks + status.reduces.tasks:,} tasks done."


def _significant_findings(history: History, status: Status, total_seconds: float) -> list[Finding]:
    """Return the findings that are worth telling, the costliest first."""
    findings = [
        *find_imbalances(history, status.seconds),
        *_check_repeated_work(history),
        *_check_startup(history),
        *_check_waiting(history),
    ]
    if history.facts.entry_point != "imap":
        findings += [*_check_pickling(history), *_check_row_objects(history), *_check_merge_passes(history, status)]
        if not any(finding.cause == "heavy key" and finding.is_significant(total_seconds) for finding in findings):
            findings += _check_missing_combiner(history, status)
    significant = [finding for finding in findings if finding.is_significant(total_seconds)]
    return sorted(significant, key=lambda finding: -finding.seconds)[:_MOST_FINDINGS]


def _where_most_time_went(history: History, status: Status, tells_startup: bool) -> Finding:
    profile, is_imap = history.profile, history.facts.entry_point == "imap"
    if not history.spans:
        has_results = status.maps.items_done if is_imap else history.outcomes("map")
        return Finding(0, "All results came from the cache." if has_results else "The input was empty.")
    if history.calls > _MANY_CALLS and sum(history.busy_seconds.values()) / history.calls < _SHORT_CALL_SECONDS:
        text = f"The {history.calls:,} calls were so short that sending them to workers cost more than making them."
        return Finding(0, text, None if "inline" in history.facts.traits else "short calls")
    if profile.seconds() < max(_LITTLE_SECONDS, status.seconds / 4):
        return _describe_little_work(history, status)
    if own_code := _describe_own_code(history):
        return Finding(0, own_code, "own code")
    activity = max((name for name in ACTIVITIES if tells_startup or name != "starting"), key=profile.seconds)
    words, cause = _ACTIVITY_WORDS[activity]
    if is_imap and activity == "map":
        words = "calls of the function"
    text = f"largest share of workers' time, about {profile.share(activity):.0%}, went to {words}."
    if profile.seconds("starting") > profile.seconds(activity):
        return Finding(0, f"After imports and setup, the {text}", cause)
    return Finding(0, f"The {text}", cause)


def _describe_little_work(history: History, status: Status) -> Finding:
    """Describe a job whose samples cover little of its time."""
    seconds_each = sum(history.busy_seconds.values()) / history.mappers
    if seconds_each > max(_SHORT_JOB_SECONDS, status.seconds) / 2:
        return Finding(0, "Workers were busy, but there are too few samples to say with what.")
    text = f"Workers had little to do in the job's {units.duration(status.seconds)}."
    return Finding(0, text, "starting" if status.seconds < _SHORT_JOB_SECONDS else None)


def _describe_own_code(history: History) -> str:
    """Return the share of the user's code and its slowest line, or an empty string if that share is small."""
    profile, lines = history.profile, history.profile.user_lines()
    seconds = sum(line.seconds for line in lines)
    if seconds < max(_LITTLE_SECONDS, profile.seconds() / 3):
        return ""
    share = f"{seconds / profile.seconds():.0%}"
    return f"Your own code took about {share} of workers' time. The slowest line is in {describe_line(lines[0])}"


def _check_repeated_work(history: History) -> Iterator[Finding]:
    """Find attempts whose work had to be done again."""
    wasted = [span for span in history.wasted_spans() if span.was_repeated]
    if not wasted:
        return
    worst = max(wasted, key=lambda span: span.seconds)
    seconds = sum(span.seconds for span in wasted)
    what = "lost its worker" if worst.result == "lost" else "was given up"
    cause: Cause | None = None
    if worst.reason == TIMED_OUT:
        cause = "timeout"
    elif worst.result == "lost" and "SIGKILL" in worst.reason and history.mappers > 1:
        cause = "killed worker"
    yield Finding(
        max(worst.seconds, seconds / history.mappers),
        f"Work had to be repeated: {history.name_of(worst)} {what} ({worst.reason}). In all, "
        f"{units.duration(seconds)} went to {units.counted(len(wasted), 'attempt')} that did not count.",
        cause,
    )


def _check_startup(history: History) -> Iterator[Finding]:
    """Find the time that workers spent on imports and `setup`."""
    profile = history.profile
    if profile.share("starting") < _MUCH_STARTING:
        return
    yield Finding(
        _startup_seconds(history),
        f"Imports and setup took about {profile.share('starting'):.0%} of workers' time.",
        "starting",
    )


def _check_waiting(history: History) -> Iterator[Finding]:
    """Find the time that maps spent waiting, which more concurrency could overlap."""
    seconds = history.map_profile.seconds("waiting")
    # On a busy machine, the threads of a concurrent map also seem to wait while they are queued for a core.
    least_share = _MOSTLY_WAITING if "concurrent" in history.facts.traits else 0
    if seconds <= least_share * history.map_profile.seconds("waiting", "map"):
        return
    subject = {"run": "The map", "Dataset": "A step", "imap": "The function"}[history.facts.entry_point]
    text = f"{subject} spent about {seconds / history.profile.seconds():.0%} of workers' time waiting, not computing."
    lines = history.map_profile.user_lines("waiting")
    if history.item_counts.retries and sum(line.seconds for line in lines) < seconds / 2:
        text += f" That includes the pauses before {units.counted(history.item_counts.retries, 'retry', 'retries')}."
    elif lines:
        text += f" It waited most in {describe_line(lines[0])}"
    calls = (span.profile.slowest_call for span in history.spans.values())
    longest_call = max((call.seconds for call in calls if call), default=0.0)  # which no concurrency can shorten
    yield Finding((seconds - longest_call) / history.mappers, text, "waiting")


def _check_pickling(history: History) -> Iterator[Finding]:
    """Find the time spent on emitted values that have no encoding of their own, and so are pickled."""
    seconds_by_type = history.profile.pickling_seconds()
    if not seconds_by_type:
        return
    worst_type = max(seconds_by_type, key=lambda name: seconds_by_type[name])
    seconds = sum(seconds_by_type.values())
    share = seconds / history.profile.seconds()
    yield Finding(
        seconds / history.mappers,
        f"Pickling values that hold a {worst_type} took about {share:.0%} of workers' time.",
        "pickling",
    )


def _check_row_objects(history: History) -> Iterator[Finding]:
    """Find a map over a long table that does little more than pass cells on to aggregates, one row at a time."""
    facts, maps = history.facts, history.map_profile
    has_row_objects = facts.entry_point == "run" or "row steps" in facts.traits
    if not (has_row_objects and facts.traits >= {"table rows", "folds"} and history.records_mapped() >= _MANY_ROWS):
        return
    seconds = maps.seconds("reading", "map", "encoding") - sum(line.seconds for line in maps.user_lines("map"))
    if seconds > history.profile.seconds() / 2:
        yield Finding(
            seconds / history.mappers / 2,
            f"Making an object of each row and passing it on took about {seconds / history.profile.seconds():.0%} "
            "of workers' time.",
            "row objects",
        )


def _check_merge_passes(history: History, status: Status) -> Iterator[Finding]:
    """Find reduces that had too little memory to merge all of their runs at once."""
    if any(payload.merge_passes for payload in history.reduce_payloads().values()):
        text = "Memory was short: reduce tasks had to merge their input in several passes."
        yield Finding(status.reduces.seconds / 2, text, "merge passes")


def _check_missing_combiner(history: History, status: Status) -> Iterator[Finding]:
    """Find a shuffle that carried many values for each key of each map, which a combiner would have shrunk."""
    if cures_for("no folding", history.all_facts()):
        values = sum(outcome.records for outcome in history.outcomes("reduce").values())
        keys = sum(payload.keys for payload in history.reduce_payloads().values())
        yield Finding(
            status.reduces.seconds / 2,
            f"All {values:,} values went through the shuffle, for only {units.counted(keys, 'key')}.",
            "no folding",
        )

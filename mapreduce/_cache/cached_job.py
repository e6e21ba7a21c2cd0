"""Find a job again in the store before it is planned, and say why some of its work must be redone."""

import os
import types
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from .._os import stdio
from .._plan.job import Job
from .._plan.shards import ShardingBasis
from .._plan.task_code import MapCode, TaskCode
from ..read._source import InputSplit
from . import job_records
from .dependency_logs import DAMAGED
from .digest import digest as digest_of
from .digest import name_of_function
from .input_digests import text_digest
from .keys import JobDigests, KeyOptions, program_name
from .store import CacheStore
from .tracking.dependencies import UNKNOWN, of_clock

_NOT_DONE = "the set of map tasks is new"
_NEW_INPUT = "is new, changed or unfinished"
_UNNAMED_INPUT = "their input"  # such as the rows of an earlier job
_MOST_NAMED = 3  # changes in one message


class CachedJob:
    """A job's digests, and what the store remembers of its last run."""

    def __init__(
        self,
        store: CacheStore,
        job: Job,
        options: KeyOptions,
        files: Sequence[InputSplit],
        mappers: int,
        declared_files: Mapping[str, str],
        *,
        group_began: float | None,
    ) -> None:
        """Where the job leaves `n_reducers` open, `partitions` is what it had before, or else `mappers`."""
        self.store = store
        self.options = options
        self.digests = digests = JobDigests(job, options)
        map_parts = {
            "`version`": "",  # so that it comes first
            "map, or code or data that it reaches,": text_digest(sorted(set(digests.maps))),
            "how the input is read": text_digest(sorted(set(digests.readings))),
        }
        parts = {"map": map_parts | digests.of_maps.parts, "reduce": dict(digests.of_reduces.parts)}
        label, identity = _label_and_identity(job, options.name)
        record, self._earlier = job_records.find_or_make(
            store,
            label=label,
            identity=identity,
            parts=parts,
            maps=digests.maps[0],
            paths=(file.path or type(job.sources[file.input]).__name__ for file in files),
            has_files=any(file.path for file in files),
            basis=ShardingBasis.of(files, mappers),
            group_began=group_began,
        )
        self.partitions = job.n_reducers or record.partitions or mappers
        partitioning_stage = "reduce" if job.partitioner == "range" else "map"
        parts[partitioning_stage]["`n_reducers`"] = str(None if job.reduce is None else self.partitions)
        self.record = record if job.n_reducers else record._replace(partitions=self.partitions)
        self._in_messages = f"the job {label!r}"
        if options.name is not None and isinstance(job.maps[0], MapCode):
            self._in_messages += f", which runs {job.maps[0].label}"
        self._tables = {"map": _joined_tables(job.maps), "reduce": _joined_tables([job.reduce])}
        self._changed_names = self._compare_names(declared_files)
        self._input_reasons = {_NOT_DONE}  # the reasons for a miss that only say that the job has new data
        self._maps_are_redone = False
        self.explanations: list[str] = []  # for the report, which new data does not concern
        self.stores_tasks = True  # or else its reads cannot be seen, and none of its tasks is stored
        self.record.save(store, None)
        if options.in_caller:
            self._check_inline_job()
        if self._earlier is None and store.option == "cache":
            self._warn_of_clock()

    def _compare_names(self, declared_files: Mapping[str, str]) -> dict[str, list[str]]:
        """Store a digest of each function, global, table and declared file. Return those that changed, by stage."""
        earlier = self._earlier
        scans = {"map": self.digests.of_maps.scan, "reduce": self.digests.of_reduces.scan}
        if earlier is not None and (earlier.name, earlier.parts) == (self.record.name, self.record.parts):
            return {}
        before = earlier.details(self.store) if earlier else {}
        now = {stage: scan.named_digests() if self.options.version is None else {} for stage, scan in scans.items()}
        for stage, tables in self._tables.items():
            now[stage] |= {words: digest_of(table, code_by_name=True).text for words, table in tables.items()}
        self.record.save_details(self.store, now | {"files": dict(declared_files)})
        old_files = before.get("files", {})
        paths = sorted({path for path, _ in old_files.items() ^ declared_files.items()}) if old_files else []
        paths = [path for path in paths if path in declared_files or not os.path.exists(path)]  # not just undeclared
        changed = {stage: [f"the file {path}" for path in paths] for stage in scans}
        for stage, digests in now.items():
            old = before.get(stage, {})
            changed[stage] += [words for words, digest in digests.items() if old.get(words, digest) != digest]
        return changed

    def _check_inline_job(self) -> None:
        """Stop storing the tasks of an inline job whose reads may have happened before it began."""
        for scan in (self.digests.of_maps.scan, self.digests.of_reduces.scan):
            if scan.has_hidden_state:  # which has read its files already, and would not read them again
                self._stop_storing("it runs inline, and reaches an open connection or a filled functools.cache")
            elif unobservable := scan.unobservable_in_caller():
                self.note_unobserved(f"uses {unobservable}")

    def _warn_of_clock(self) -> None:
        """Say so if no later run can reuse the maps, before their work has been paid for."""
        for reading in sorted(self.digests.of_maps.scan.clock_readings()):
            if of_clock(reading) == UNKNOWN:
                stdio.say(
                    f"the job {self.record.label!r} will be redone in every run, because the {reading} keeps changing. "
                    "To measure a duration, use time.perf_counter()"
                )
                return

    def note_unobserved(self, reason: str) -> None:
        """Note that the job reads what cannot be seen. Unless it has declared that, its tasks are not kept."""
        if self.options.declared is None:
            self._stop_storing(
                f"it {reason}, which may read files unseen. Pass depends_on=[...] with those files, "
                "or depends_on=[] if there are none (for a command, --depends-on)"
            )

    def _stop_storing(self, why: str) -> None:
        if self.stores_tasks:
            self.stores_tasks = False
            self.record = self.record._replace(was_kept=False)
            self.record.save(self.store, None)
            what = "is not cached" if self.store.option == "cache" else "cannot be resumed"
            stdio.say(f"the job {self.record.label!r} {what}, since {why}")
            self.explanations.append(f"since {why}")

    def changed_code(self, stage: str) -> str:
        """Return what has changed in a stage's code, data or settings since the job's last run, or else nothing."""
        before = self._earlier.parts.get(stage, {}) if self._earlier else {}
        for words, digest in self.record.parts.get(stage, {}).items():
            if before and before.get(words) != digest:
                names = self._changed_names.get(stage) or [words]
                more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
                return f"{', '.join(names[:_MOST_NAMED])}{more} changed"
        return ""

    def why_not_stored(self, stage: str, path: str | None, has_types: bool) -> str:
        """Return why nothing is stored for a task."""
        if changed := self.changed_code(stage):
            names = self._changed_names.get(stage)
            if names and self._tables[stage].keys() >= set(names):
                self._input_reasons.add(changed)
            return changed
        if stage == "reduce":
            return _NOT_DONE
        or_columns = ", or has other columns" if has_types else ""
        reason = f"{path or _UNNAMED_INPUT} {_NEW_INPUT}{or_columns}"
        self._input_reasons.add(reason)
        return reason

    def explain(self, stage: str, reused: Counter[str], reasons: Counter[str], has_slices: bool) -> None:
        """Say in a line why tasks are redone, unless the job is new. Reduces need none where their maps had one.

        How many slices a file has left is not known until it is read.
        """
        if stage == "map":
            self._maps_are_redone = bool(reasons)
        if not reasons or stage not in ("map", "reduce") or (stage == "reduce" and self._maps_are_redone):
            return
        # There is nothing to name here, and the job may only look like an earlier one, as the rounds of a loop do.
        if all(reason.startswith(f"{_UNNAMED_INPUT} {_NEW_INPUT}") for reason in reasons):
            return
        if self.stores_tasks and ((self._earlier and self._earlier.was_kept) or reused or DAMAGED in reasons):
            redone = reasons.total()
            to_run = f"at least {redone:,}" if has_slices else f"{redone:,}"
            counts = f"{reused[stage]:,} reused from {self.store.directory}, and {to_run} to run"
            stdio.say(f"{stage} tasks: {counts}, since {_main_reason(reasons)} ({self._in_messages})")
            others = Counter({reason: count for reason, count in reasons.items() if reason not in self._input_reasons})
            if others:
                tasks = f"{others.total():,} of {redone + reused[stage]:,} {stage} tasks"
                self.explanations.append(f"in {tasks}, since {_main_reason(others)}")

    def explain_items(self, reason: str) -> None:
        """Say in a line why `imap` redoes items, unless its results are not kept anyway."""
        if self.stores_tasks and (self._earlier is None or self._earlier.was_kept):
            stdio.say(f"items in {self.store.directory} are redone, since {reason} ({self._in_messages})")


def _main_reason(reasons: Counter[str]) -> str:
    """Return the most common reason for a miss, and say if there are others."""
    reason = reasons.most_common(1)[0][0]
    if len(reasons) == 1:
        return reason
    if all(_NEW_INPUT in other for other in reasons):
        return f"{reason}, and the same holds for other inputs"
    return f"{reason}, among other reasons"


def _joined_tables(codes: Iterable[object]) -> dict[str, list[object]]:
    """Return the tables of the broadcast joins in some maps or reduces, by the words that a message uses for them."""
    tables: dict[str, list[object]] = {}
    for code in codes:
        if isinstance(code, TaskCode):
            for words, table in code.joined_tables():
                tables.setdefault(words, []).append(table)
    return tables


def _label_and_identity(job: Job, name: str | None) -> tuple[str, str]:
    """Return what people call the job, and what tells it from other jobs. Both outlast an edit, except to a lambda."""
    if name is not None:
        return name, text_digest("named", name)
    if isinstance(job.maps[0], MapCode):
        label = f"{program_name()}: {job.maps[0].label}"
        return label, text_digest(label)
    function = getattr(job.maps[0], "func", job.maps[0])
    label = f"{program_name()}: {getattr(function, '__qualname__', type(function).__name__)}"
    return label, text_digest(label, isinstance(function, types.FunctionType) and name_of_function(function))

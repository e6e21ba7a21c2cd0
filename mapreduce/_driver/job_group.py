"""Run several jobs in turn as one: with one display of progress, one report, and one commit of all their outputs.

Each job makes the parts of its own output, which then wait in their staging directory. Any job may add to a side
output, so what it wrote there is kept, and the last job makes those parts. The last job also commits everything.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from .._fs import files
from .._os import stdio
from .._os.cleanup import exits
from .._os.cleanup.scratch import Scratch
from .._plan.job import MAIN
from .._plan.outcomes import Outcome, Skipped, TaskFiles, TaskOutput
from .._report.progress import ProgressMonitor
from .._report.status import JobPhase, Status
from ..errors import redact
from .job_runner import JobRunner, final_phase, new_history, say_after_success, write_report
from .options import Options
from .resources import JobResources

if TYPE_CHECKING:
    from .._report.facts import Trait
    from .._report.history import History
    from .._report.page import StepRows
    from ..write._publishers import Publisher
    from ..write._sink import Sink
    from .write_stage import FindStated, OutputWriter


class JobGroup:
    """Holds what some jobs share. Use it as a context manager around all of them."""

    def __init__(self, options: Options, sinks: "Sequence[Sink]", step_rows: "Callable[[], list[StepRows]]") -> None:
        """`options` has the settings for the whole, and `sinks` all outputs. `step_rows` is called for the report."""
        self._options = options
        self._sinks = sinks
        self._step_rows = step_rows
        self._resources = JobResources(options.tmp_dir)
        self._publishers: dict[str, Publisher] = {}  # by the directory of their sinks
        self.monitor = ProgressMonitor(options.progress, options.name)
        self.histories: list[tuple[History, Status]] = []
        self.side_outputs: dict[str, list[TaskOutput]] = defaultdict(list)  # what earlier jobs wrote to each
        self.skipped: list[Sequence[Skipped]] = []  # what each earlier job skipped
        self.paths: dict[str, list[str]] | None = None  # by directory, once the outputs have been published
        self.warnings: list[str] = []  # which wait until the display of progress has been closed
        self.began = time.time()
        self.has_ended = False

    def __enter__(self) -> "JobGroup":
        exits.register(self._resources.release)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._resources.release()
        except Exception as problem:
            if self.paths is None:
                raise
            stdio.say(redact(f"the outputs are complete, but cleaning up failed: {type(problem).__name__}: {problem}"))
        finally:
            if not self.has_ended:
                self.end(error)
        if error is None:
            for message in self.warnings:
                say_after_success(message)

    def end(self, error: BaseException | None) -> None:
        """Show the last status, and write the report."""
        self.has_ended = True
        phase = final_phase(error, is_cancelled=False)
        try:
            self.monitor.end(phase)
        finally:
            if self._options.report is not None:
                from .._report.page import render_group

                page = render_group(self._options.name, self.histories, self._step_rows(), phase, error)
                write_report(self._options.report, page)

    def new_history(self, traits: "Sequence[Trait]") -> "History | None":
        """Return the record of one job for the report, if there is a report."""
        return new_history(self._options, "Dataset", traits)

    def finish_killed_commits(self) -> None:
        """Finish what killed jobs left undone in the tables that may be inputs too. Call it before the first job."""
        for sink in self._sinks:
            if sink.overwrite == "partitions":
                from ..write._publish import finish_killed_commit

                finish_killed_commit(sink)

    def check_outputs(self, input_locations: list[str]) -> "dict[str, Publisher]":
        """Check all outputs against a job's inputs, and return their publishers by directory."""
        for sink in self._sinks:
            from ..write._publish import publisher_for

            if sink.directory not in self._publishers:
                self._publishers[sink.directory] = publisher_for(sink, input_locations, self._resources.add_directory)
            elif input_locations:
                self._publishers[sink.directory].check_again(input_locations)
        return self._publishers

    def watch(self, directory: Scratch) -> None:
        """Have a job's directory removed if the caller is killed before the group ends, as its Result would not."""
        self._resources.janitor.watch(directory)

    def keep_side_outputs(self, outcomes: Sequence[Outcome], staging: dict[str, str], *, may_link: bool) -> None:
        """Save what a job's tasks wrote to side outputs from the removal of that job's directories."""

        def adopted(staging_directory: str, path: str) -> str:
            if path.startswith(staging_directory):
                return path
            return files.adopt(path, self._resources.scratch().path, "tmp_dir", may_link)

        for outcome in outcomes:
            for output in outcome.files.outputs:
                if output.output != MAIN:
                    kept = TaskFiles(outputs=(output,)).renamed(partial(adopted, staging[output.output]))
                    self.side_outputs[output.output] += kept.outputs

    def publish(self) -> None:
        """Commit all outputs together."""
        from .write_stage import commit_outputs

        self.paths = commit_outputs(self._publishers)


class GroupedRunner(JobRunner):
    """The life of one job of a group. It leaves the commit, the last status and the report to the group."""

    def __init__(
        self,
        options: Options,
        group: JobGroup,
        *,
        is_last: bool,
        traits: "Sequence[Trait]",
        find_stated: "FindStated | None",
    ) -> None:
        super().__init__(options._replace(group_began=group.began))
        self._history = group.new_history(traits)
        self._group = group
        self._is_last = is_last
        self._find_stated = find_stated
        self.monitor = group.monitor
        self.monitor.next_job()

    def _new_writer(self, input_locations: list[str]) -> "OutputWriter | None":
        publishers = self._group.check_outputs(input_locations)
        if not self._job.sinks:
            return None
        from .write_stage import OutputWriter

        by_name = {name: publishers[sink.directory] for name, sink in self._job.sinks.items()}
        unfinished = () if self._is_last else self._job.side_outputs
        return OutputWriter(
            self._job,
            by_name,
            self._skipped_in_group,
            earlier=self._group.side_outputs,
            unfinished=unfinished,
            find_stated=self._find_stated,
        )

    def _skipped_in_group(self) -> Iterable[Skipped]:
        return chain(*self._group.skipped, self._skipped_so_far())

    def _close_display(self, phase: JobPhase, outcomes: list[Outcome]) -> None:
        if self._is_last or phase != "done" or any(outcome.files.prints for outcome in outcomes):
            super()._close_display(phase, outcomes)

    def _publish(self) -> dict[str, list[str]]:
        if not self._is_last and self._job.sink is None:
            self._group.watch(self._resources.scratch())
        if self._writer is None:
            return {}
        self._writer.stage_parts(self._coordinator.accepted, may_link=self._may_link)
        if self._is_last:
            self._group.publish()
            self._has_published = True
        else:
            outcomes = [*self._coordinator.outcomes("map"), *self._coordinator.outcomes("reduce")]
            self._group.skipped.append(self._skipped_so_far())
            self._group.keep_side_outputs(outcomes, self._writer.staging_directories(), may_link=self._may_link)
        return {}

    def _note_success(self) -> None:
        if self._is_last:  # until then, a later job may fail and need the `resume` state of this one
            super()._note_success()

    def _warn(self, message: str) -> None:
        self._group.warnings.append(message)

    def _show_ending(self, error: BaseException | None) -> None:
        if self._history is not None:
            self._history.close()
            status = self.monitor.tracker.status(final_phase(error, is_cancelled=False))
            self._group.histories.append((self._history, status))
        if self._is_last or error is not None:
            with self._after_commit("the last call of `progress` failed"):
                self._group.end(error)

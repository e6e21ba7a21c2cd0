"""One attempt to copy the next slice of a file that cannot be split, such as a gzip file, to scratch space."""

from typing import TYPE_CHECKING

from ..._os import machine
from ..._plan.messages import BadFile, Progress
from ..._plan.outcomes import Outcome, SlicePayload
from ..._plan.stages import MAX_SLICES
from ...errors import BadFileError
from ...read._location import RecordLocation
from ...read._source import InputSplit
from .base import Task

if TYPE_CHECKING:
    from ...read._slices import Slicer

ACTIVITY = "reading"  # for the report

_MEMORY_FOR_A_THREAD = 32 << 20  # it takes a quarter of that, and a map may run beside it


class ReadTask(Task):
    """Writes one slice. It goes on from where this worker's last such task stopped, if it can."""

    slicer: "Slicer | None" = None  # the open file, which the runner hands from one task to the next

    def run(self) -> Outcome:
        (split,) = self.assignment.shard
        index = self.attempt.task % MAX_SLICES
        slicer = self.slicer
        if slicer is None or slicer.count > index or slicer.input_file._replace(types="") != split._replace(types=""):
            slicer = self.slicer = self._open_slicer(split)
        while slicer.count < index:
            slicer.skip()
        written = slicer.write(self.new_file("slice", cacheable=False))
        if written.is_last:
            self.slicer = None
        return Outcome(SlicePayload(written))

    def _open_slicer(self, split: InputSplit) -> "Slicer":
        threads = min(machine.usable_cores(), max(2, self.workspace.memory // _MEMORY_FOR_A_THREAD))
        slicing = self.job.sources[split.input]._slice_capability
        assert slicing is not None
        return slicing.open_slicer(split, threads)

    def bad_files(self, error: BaseException) -> tuple[BadFile, ...]:
        if not self.job.skip_bad_files or not isinstance(error, BadFileError):
            return ()
        (split,) = self.assignment.shard
        return (BadFile(split.input, split.path or "", str(error)),)

    def where(self) -> str:
        return str(RecordLocation(self.assignment.shard[0].path))

    def progress(self, exact: bool) -> Progress:
        slicer = self.slicer
        return Progress(self.attempt, done=0, total=0, records=slicer.offset if slicer else 0, place=self.where())

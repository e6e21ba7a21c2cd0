"""One attempt of a reader, which puts the next slice of its file in scratch space."""

from typing import TYPE_CHECKING

from ..._os import machine
from ..._plan.messages import BadFile, Progress
from ..._plan.outcomes import Outcome, SlicePayload
from ..._plan.stages import MAX_SLICES
from ...errors import BadFileError
from ...read._location import RecordLocation
from .base import Task

if TYPE_CHECKING:
    from ...read._slices import Slicer

ACTIVITY = "reading"  # for the report

_MEMORY_FOR_A_THREAD = 32 << 20  # it takes a quarter of that, and a map may run beside it


class ReadTask(Task):
    slicer: "Slicer | None" = None  # from this worker's last, and for its next

    def run(self) -> Outcome:
        (piece,), index, slicer = self.assignment.shard, self.attempt.task % MAX_SLICES, self.slicer
        if slicer is None or slicer.count > index or slicer.whole._replace(types="") != piece._replace(types=""):
            threads = min(machine.usable_cores(), max(2, self.workspace.memory // _MEMORY_FOR_A_THREAD))
            slicing = self.job.sources[piece.input]._slice_capability
            assert slicing is not None
            slicer = self.slicer = slicing.open_slicer(piece, threads)
        while slicer.count < index:
            slicer.skip()
        made = slicer.write(self.new_file("slice", kept=False))
        self.slicer = None if made.is_last else slicer
        return Outcome(SlicePayload(made))

    def bad_files(self, error: BaseException) -> tuple[BadFile, ...]:
        (piece,) = self.assignment.shard
        is_bad = self.job.skip_bad_files and isinstance(error, BadFileError)
        return (BadFile(piece.input, piece.path or "", str(error)),) if is_bad else ()

    def where(self) -> str:
        return str(RecordLocation(self.assignment.shard[0].path))

    def progress(self, exact: bool) -> Progress:
        return Progress(self.attempt, 0, 0, slicer.offset if (slicer := self.slicer) else 0, self.where())

"""One attempt of a write task, which makes parts of a table's staged rows, or joins finished files into one."""

from collections.abc import Iterator
from itertools import chain
from typing import cast

from ..._fs import files
from ..._plan.messages import Progress, WriteSpec
from ..._plan.outcomes import Outcome, Part, WritePayload
from ..._threads import overlapped
from ..._types.column_types import columns_from_json
from ...errors import redact
from ...write._table.assembly import PartAssembler, WrittenPart
from ...write._table.format import Batch
from ...write._table.sinks import Table
from ...write._table.staged_runs import StagedRunReader
from .base import Task

ACTIVITY = "writing"  # for the report


class WriteTask(Task):
    """Carries out one `WriteSpec`."""

    _rows = 0

    def run(self) -> Outcome:
        spec = self.assignment.write_spec
        assert spec is not None
        if spec.files:
            return Outcome(WritePayload((self._join_files(spec),)))

        def new_part() -> files.NewFile:
            if spec.fragment is not None:
                return self.new_file("fragment", cacheable=False)
            return self.new_file("part", spec.output, cacheable=False)

        table = cast(Table, self.job.sinks[spec.output])
        columns = columns_from_json(spec.columns)
        assembler = PartAssembler(table, columns, new_part, is_continuation=bool(spec.fragment))
        # The next parts are made while the disk syncs earlier ones.
        parts = overlapped(_finish_part, assembler.write(self._staged_batches(table, spec), spec.even_if_empty))
        self.remove_files(".merge")
        return Outcome(WritePayload(tuple(parts)))

    def _join_files(self, spec: WriteSpec) -> Part:
        for path, size in spec.files:
            files.check_part(path, size)
        part = self.new_file("part", spec.output, cacheable=False)
        if len(spec.files) == 1:
            files.copy_into(part, spec.files[0][0])
        else:
            cast(Table, self.job.sinks[spec.output])._new_format().concatenate_fragments(spec.files, part)
        part.finish()
        return part.location, part.size, ""

    def _staged_batches(self, table: Table, spec: WriteSpec) -> Iterator[tuple[str, Batch]]:
        """Yield the task's batches in their final order, each with its folder."""
        reader = StagedRunReader(table._new_format(), self.codec, self.workspace.memory, self.temporary_run)
        in_turn = (item for runs in spec.groups for item in reader.merged(runs, spec.keys))
        interleaved = (("", batch) for batch in reader.interleaved(spec.interleaved, spec.keys))
        for folder, batch in chain(in_turn, interleaved):
            self._rows += len(batch)
            yield folder, batch

    def where(self) -> str:
        spec = self.assignment.write_spec
        return redact(self.job.sinks[spec.output].directory) if spec else ""

    def progress(self, exact: bool) -> Progress:
        return Progress(self.attempt, done=0, total=0, records=self._rows, place=self.where())


def _finish_part(written: WrittenPart) -> Part:
    file, folder = written
    file.finish()
    return file.location, file.size, folder

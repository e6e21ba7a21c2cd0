"""One attempt of a write task, which makes parts of a table's staged rows, or copies a finished part."""

from collections.abc import Iterator
from typing import Any, cast

from ..._fs import files
from ..._native import loops
from ..._plan.messages import Progress, WriteSpec
from ..._plan.outcomes import Outcome, Part, WritePayload
from ..._shuffle import merging
from ..._types.column_types import columns_from_json
from ...errors import redact
from ...write._table.assembly import PartAssembler
from ...write._table.sinks import Table
from .base import Task

ACTIVITY = "writing"  # for the report


class WriteTask(Task):
    """Carries out one `WriteSpec`."""

    _rows = 0

    def run(self) -> Outcome:
        spec = self.assignment.write_spec
        assert spec is not None
        if spec.copy is not None:
            return Outcome(WritePayload((self._copy_part(spec.output, *spec.copy),)))
        parts = []

        def new_part() -> files.NewFile:
            return self.new_file("part", spec.output, cacheable=False)

        def finish_part(file: files.NewFile, folder: str) -> None:
            file.finish()
            parts.append((file.location, file.size, folder))

        table = cast(Table, self.job.sinks[spec.output])
        assembler = PartAssembler(table, columns_from_json(spec.columns), new_part, finish_part)
        assembler.write(self._staged_rows(spec), spec.even_if_empty)
        self.remove_files(".merge")
        return Outcome(WritePayload(tuple(parts)))

    def _copy_part(self, output: str, path: str, size: int) -> Part:
        files.check_part(path, size)
        part = self.new_file("part", output, cacheable=False)
        files.copy_into(part, path)
        part.finish()
        return part.location, part.size, ""

    def _staged_rows(self, spec: WriteSpec) -> Iterator[list[Any]]:
        """Yield the task's rows in batches, in their final order."""
        memory = self.workspace.memory
        for runs in spec.groups:
            spans = merging.range_spans(runs, spec.keys)
            spans, _ = merging.merge_to_fan_in(spans, spec.keys, memory, self.codec, self.temporary_run)
            merger = loops.Merger(merging.open_segments(spans, memory), self.codec, *spec.keys)
            while batch := merger.next_batch():
                self._rows += len(batch)
                yield batch

    def where(self) -> str:
        spec = self.assignment.write_spec
        return redact(self.job.sinks[spec.output].directory) if spec else ""

    def progress(self, exact: bool) -> Progress:
        return Progress(self.attempt, done=0, total=0, records=self._rows, place=self.where())

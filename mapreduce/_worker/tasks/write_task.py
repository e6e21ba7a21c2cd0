"""One attempt of a task that makes parts: of a table's staged rows, or by copying one that another task wrote."""

from collections.abc import Iterator
from typing import Any, cast

from ..._fs import files
from ..._native import loops
from ..._plan.messages import Progress
from ..._plan.outcomes import Outcome, WritePayload
from ..._shuffle import merging
from ..._types.column_types import columns_from_json
from ...errors import redact
from ...write._table.assembly import Assembler
from ...write._table.sinks import Table
from .base import Task

ACTIVITY = "writing"  # for the report


class WriteTask(Task):
    _rows = 0

    def run(self) -> Outcome:
        portion = self.assignment.write_spec
        assert portion is not None
        parts = []
        if portion.copy is not None:
            return Outcome(WritePayload((self._copy(portion.output, *portion.copy),)))

        def done(file: files.NewFile, folder: str) -> None:
            file.finish()
            parts.append((file.location, file.size, folder))

        table = cast(Table, self.job.sinks[portion.output])
        columns = columns_from_json(portion.columns)
        assembler = Assembler(table, columns, lambda: self.new_file("part", portion.output, kept=False), done)
        assembler.write(self._drafts(), portion.even_if_empty)
        self.remove_files(".merge")
        return Outcome(WritePayload(tuple(parts)))

    def _copy(self, output: str, path: str, size: int) -> tuple[str, int, str]:
        files.check_part(path, size)
        part = self.new_file("part", output, kept=False)
        files.copy_into(part, path)
        part.finish()
        return part.location, part.size, ""

    def _drafts(self) -> Iterator[list[Any]]:
        portion, memory = self.assignment.write_spec, self.workspace.memory
        assert portion is not None
        for runs in portion.groups:
            spans = merging.range_spans(runs, portion.keys)
            spans, _ = merging.narrow(spans, portion.keys, memory, self.codec, self.temporary_run)
            merger = loops.Merger(merging.open_segments(spans, memory), self.codec, *portion.keys)
            while batch := merger.next_batch():
                self._rows += len(batch)
                yield batch

    def where(self) -> str:
        portion = self.assignment.write_spec
        return redact(self.job.sinks[portion.output].directory) if portion else ""

    def progress(self, exact: bool) -> Progress:
        return Progress(self.attempt, 0, 0, self._rows, self.where())

"""Publish some partitions of a table, and keep the others."""

import os
from collections.abc import Iterable
from typing import BinaryIO, cast

from ..._commit import recovery, replacement
from ..._fs import files, names
from ..._types.column_types import Columns
from ..._types.folder_values import WrittenFolders, merge_summaries
from ...errors import StorageError
from .. import _publish_checks
from .._publishers import DirectoryPublisher
from .._table.sinks import Table
from .formats import read_schema
from .kept_schema import KeptSchema
from .layout import Changes, Layout, extension_of


class PartitionPublisher(DirectoryPublisher):
    """Publishes a table with `overwrite="partitions"`. The package's docstring lists the steps."""

    _sink: Table
    _written = WrittenFolders()

    def _check_existing(self, inputs: Iterable[str]) -> None:
        # The table may be one of the inputs, since nothing in it changes until all of them have been read.
        with recovery.exclusive_access([self.lock_target]):
            changes = self._changes()
            if self._store.is_local:
                _publish_checks.check_permissions(self.destination, (), ())
            if changes.kept_part is not None:
                self._schema_of(changes.kept_part)

    def settle_columns(self, columns: Columns, folder_summaries: Iterable[str]) -> Columns:
        self._written = merge_summaries(folder_summaries)
        if not self._written.paths:
            return columns
        with self._explaining_os_errors(), recovery.exclusive_access([self.lock_target]):
            # A new table that another job commits from here on is met at this job's own commit.
            kept_part = None if self._is_new_local_directory() else self._changes().kept_part
            if kept_part is None:
                return columns
            return self._schema_of(kept_part).fit(columns)

    def _changes(self) -> Changes:
        """Look at the table, once any commit that a killed job left unfinished is finished. The lock must be held."""
        replacement.complete_pending(self.destination)
        return Layout(self.destination, self._sink, self._written).changes()

    def _schema_of(self, part: str) -> KeptSchema:
        return read_schema(names.join(self.destination, part), self._sink)

    def _plan_replacement(self) -> replacement.Replacement:
        changes = self._changes()
        kept_part = changes.kept_part
        parts = [(os.path.dirname(name), path) for name, path in self._staged.items()]
        template = self._sink.name
        similar_parts = changes.replaced
        if kept_part is not None:
            # A job with no rows has one empty part, in no folder. A table that keeps other parts does not need it.
            parts = self._with_kept_schema([(folder, path) for folder, path in parts if folder], kept_part)
            similar_parts = [*similar_parts, kept_part]
        if similar_parts:  # a glob such as `*/*.json` must match the new parts too
            template = template.replace(f".{self._sink._format}", extension_of(similar_parts[-1]))
        self._name_parts([(changes.places[folder] if folder else "", path) for folder, path in parts], template)
        _publish_checks.check_names(self.destination, self._staged)
        earlier = changes.replaced + changes.companions
        if self._store.is_local:
            _publish_checks.check_permissions(self.destination, self._staged, earlier)
        return self._replacement_of(earlier, similar_parts)._replace(keeps_other_parts=True)

    def _with_kept_schema(self, parts: list[tuple[str, str]], kept_part: str) -> list[tuple[str, str]]:
        """Return the folder and path of each staged part, rewritten if the table's schema is not what they have."""
        if not parts:
            return parts
        kept = self._schema_of(kept_part)
        if kept.accepts(read_schema(parts[0][1], self._sink)):
            return parts
        return [(folder, self._rewritten(path, kept)) for folder, path in parts]

    def _rewritten(self, path: str, kept: KeptSchema) -> str:
        with files.creating(names.probe(self.staging), "output", sync=True) as file:
            kept.rewrite(path, cast(BinaryIO, file))
        part_size = self._sink._part_size
        if part_size is not None and file.size > max(part_size, files.version_of(path).size):
            raise StorageError(
                f"another job has given {self._sink.directory} other columns, with which a part of this job would "
                "exceed `part_size`. Run this job again"
            )
        return file.location

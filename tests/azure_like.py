"""An fsspec driver for `abfss://container@account/path` that copies as Azure does, over a local directory.

A copy starts as an empty blob, and gets its content only after some looks at it, if its source is still there then.
"""

import os
from pathlib import Path
from typing import ClassVar

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem


class _Blob(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        return self.fs.cat_file(self.path, start, end)

    def _upload_chunk(self, final=False):
        if final:
            self.fs.pipe_file(self.path, self.buffer.getvalue())
        return final


class AzureLike(AbstractFileSystem):
    protocol = "abfss"
    root = Path()
    looks_for_a_copy = 2
    pending: ClassVar[dict] = {}  # by target: the source, and the looks that are left

    @classmethod
    def _strip_protocol(cls, path):
        host, slash, key = path.removeprefix("abfss://").partition("/")
        return (host.partition("@")[0] + slash + key).rstrip("/")

    def split_path(self, path):
        return path.partition("/")[::2]

    def info(self, path, **options):
        if path in self.pending:
            source, looks = self.pending.pop(path)
            if looks > 1:
                self.pending[path] = source, looks - 1
            elif (self.root / source).exists():
                self.pipe_file(path, self.cat_file(source))
        status = (self.root / path).stat()
        if (self.root / path).is_dir():
            return {"name": path, "size": None, "type": "directory"}
        return {"name": path, "size": status.st_size, "type": "file", "etag": status.st_mtime_ns}

    def ls(self, path, detail=True, **options):
        return [self.info(f"{path}/{name}") for name in os.listdir(self.root / path)]

    def cat_file(self, path, start=None, end=None, **options):
        return (self.root / path).read_bytes()[start:end]

    def pipe_file(self, path, value, **options):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(value)

    def cp_file(self, source, target, **options):
        self.pipe_file(target, b"")
        self.pending[target] = source, self.looks_for_a_copy

    def rm_file(self, path):
        (self.root / path).unlink()

    def rmdir(self, path):
        (self.root / path).rmdir()

    def _open(self, path, mode="rb", block_size=None, **options):
        return _Blob(self, path, mode, block_size)

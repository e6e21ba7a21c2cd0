"""The base class of sources that read files: it lists files, pipes and the members of archives, and opens them."""

import copy
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

from .._compression import compressors
from .._fs import files, streams
from .._fs.base import FileVersion, InputFile
from .._os import machine
from ..errors import BadFileError, InputError, MapReduceError
from ._frames import is_frame
from ._location import RecordLocation
from ._source import BuiltinSource, Source
from ._splits import Batch, InputSplit, ListingContext, Reject

if TYPE_CHECKING:
    from .._fs.archives import Member
    from ._folders import FolderColumn

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]

_TYPICAL_COMPRESSION_RATIO = 4
_ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar|tgz|tbz2|txz)")
_ENDLESS = FileVersion(1 << 62, "")  # stands for the version of a pipe whose end has not come yet


class FileDetail(NamedTuple):
    """Holds what was known about a file when it was listed. It is the `detail` of the file's splits."""

    version: FileVersion  # of the file at the split's `location`
    origin: tuple[str, FileVersion]  # the location and version of the user's file, or of a pipe's copy
    member: "Member | None" = None  # set where the input file is a member of an archive
    folders: Mapping[str, "FolderColumn"] = {}  # the columns that folders such as `year=2024/` give its rows
    is_followed: bool = False  # whether it is a pipe that is still being copied

    @property
    def size(self) -> int:
        if self.member is None:
            return self.version.size
        return self.member.size


class FileSource(BuiltinSource):
    """Base class of the sources that take paths. A subclass reads a split with `open_file`."""

    _opens_archives = True  # an archive is read as a directory
    _has_columns = False  # its records are rows, to which folders can add columns
    _reads_in_order = False  # it never seeks, so it can follow a pipe that is still being copied
    _columns: Sequence[str] | None  # the chosen columns; only a source that can choose them has this attribute

    def __init__(self, paths: Paths) -> None:
        listed: Any = [paths] if isinstance(paths, str | bytes | os.PathLike) else paths
        if not isinstance(listed, Iterable) or isinstance(listed, Mapping) or is_frame(listed):
            raise TypeError(f"expected a path or a list of paths, not {type(paths).__name__}")
        self._patterns = [files.normalize(path) for path in listed]
        if not self._patterns:
            raise ValueError("the list of paths is empty")

    def __repr__(self) -> str:
        more = ""
        if len(self._patterns) > 1:
            more = f" and {len(self._patterns) - 1:,} more"
        kind = type(self).__name__.removesuffix("Source")
        return f"<{kind} source of {RecordLocation(self._patterns[0])}{more}>"

    def _narrowed_to(self, columns: Sequence[str]) -> Source:
        can_choose = "_columns" in vars(self)
        if not can_choose or self._columns is not None:
            return self
        narrowed = copy.copy(self)
        narrowed._columns = columns
        return narrowed

    def _list_input_files(self, index: int, planning: ListingContext) -> list[InputSplit]:
        from . import _listing

        input_files = []
        relative_paths = []  # of each input file, below the directory that the user named
        for pattern in self._patterns:
            for listed in _listing.find(pattern, planning.skip_file):
                try:
                    expanded = self._expand(index, listed, planning)
                except BadFileError as error:
                    if planning.skip_file is None:
                        raise error.fatal() from None
                    planning.skip_file(listed.path, str(error))
                    continue
                for input_file in expanded:
                    member = input_file.detail.member
                    input_files.append(input_file)
                    relative_paths.append(f"{listed.below}/{member.name}" if member else listed.below)
        if not self._has_columns or not any("=" in path for path in relative_paths):
            return input_files
        from ._folders import folder_columns, with_folder_columns

        return with_folder_columns(input_files, folder_columns(relative_paths))

    def _expand(self, index: int, listed: InputFile, planning: ListingContext) -> list[InputSplit]:
        """Return the input files that a listed file stands for: itself, its copy if it is a pipe, or its members."""
        path, location, version, _ = listed
        may_be_archive = _ARCHIVE_SUFFIX.search(path.lower()) is not None
        if version is None:
            location, is_growing = _spool(listed, planning, may_follow=self._reads_in_order and not may_be_archive)
            if is_growing:
                detail = FileDetail(_ENDLESS, origin=(location, _ENDLESS), is_followed=True)
                return [InputSplit(index, path, location, start=0, end=_ENDLESS.size, weight=0, detail=detail)]
            version = files.version_of(location)
        location = files.absolute(location)
        input_file = _input_file(index, path, location, FileDetail(version, origin=(location, version)))
        if self._opens_archives and may_be_archive:
            return _archive_members(input_file, planning, reads_in_order=self._reads_in_order)
        return [input_file]

    def _source_identity(self) -> tuple[type, dict[str, object]]:
        """Return the class and its options. The paths are left out, since each split's identity has its own."""
        return type(self), vars(self) | {"_patterns": None}

    def _split_identity(self, split: InputSplit) -> object:
        position = split.path, files.absolute(split.path or ""), split.start, split.end, split.slicing
        return ascii((position, split.detail.folders))

    def _input_file_version(self, split: InputSplit) -> tuple[str, FileVersion] | None:
        detail: FileDetail = split.detail
        return detail.origin


class FileNames(FileSource):
    """The source behind `read.paths`, whose records are the files' paths."""

    _opens_archives = False

    def _list_input_files(self, index: int, planning: ListingContext) -> list[InputSplit]:
        return [file._replace(items=1) for file in super()._list_input_files(index, planning)]

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        # The user's spelling of the path will not do for a pipe, or if it leads elsewhere from this process.
        path_is_usable = split.path is not None and files.absolute(split.path) == split.location
        record = split.path if path_is_usable else split.location
        yield Batch([record], locate=lambda index: RecordLocation(split.path), marks=lambda: [0])


def input_file_of(split: InputSplit) -> InputSplit:
    """Return the split that covers all of this split's file."""
    return split._replace(start=0, end=split.detail.size, states=None, slice=None)


def may_be_garbled(split: InputSplit) -> bool:
    """Return whether damage to the file could show as wrong text, long before the checksum at its end is read."""
    detail = split.detail
    if not isinstance(detail, FileDetail) or detail.is_followed:
        return False
    return bool(detail.member or split.slice or compressors.by_name(split.path or ""))


def _input_file(index: int, path: str, location: str, detail: FileDetail) -> InputSplit:
    weight = detail.size
    if compressors.by_name(path):
        weight *= _TYPICAL_COMPRESSION_RATIO
    return InputSplit(index, path, location, start=0, end=detail.size, weight=weight, detail=detail)


def _spool(listed: InputFile, planning: ListingContext, *, may_follow: bool) -> tuple[str, bool]:
    """Copy a file that can be read only once to scratch space. Return where the copy is, and whether it still grows."""
    from .._fs import pipes

    with translating_errors(listed.path), streams.fetching(RecordLocation(listed.path)):
        if may_follow and planning.follow and files.store_of(listed.location).is_local:
            return planning.follow(listed.location)
        return pipes.copy(listed.location, planning.new_spool), False


def _archive_members(archive: InputSplit, planning: ListingContext, *, reads_in_order: bool) -> list[InputSplit]:
    """Return an input file for each member of an archive, or the file itself if it is no archive after all.

    A compressed tar file is decompressed to scratch space, so that its members can be read in any order.
    """
    from .._fs import archives
    from .._fs.compressed_tar import CopyingTar

    assert archive.path is not None
    kind = archives.kind_of(archive.path)
    if kind is None:
        return [archive]
    name = archive.path
    if name.startswith(("http://", "https://")):
        name = name.partition("?")[0]

    def input_file(member: "Member", location: str, version: FileVersion) -> InputSplit:
        detail = archive.detail._replace(version=version, member=member)
        return _input_file(archive.input, f"{name}/{member.name}", location, detail)

    with open_file(archive, end=0) as file:
        chunks = None
        if kind == "tar":
            chunks = compressors.decompressed(file, archive.path, 1 << 20, machine.usable_cores())
        if chunks is None:
            members = archives.members_of(file, kind)
            return [input_file(member, archive.location, archive.detail.version) for member in members]
        with files.creating(planning.new_spool()) as spool:
            copying = CopyingTar(chunks, spool.write, reads_in_order)
            members = archives.members_of(cast(BinaryIO, copying), kind)
            copying.finish()
    spool_version = files.version_of(spool.location)
    input_files = []
    for member in members:
        offset = copying.offset_in_copy(member.offset, member.size)
        if offset is None:  # it was left out of the copy, and its reader decompresses the archive again
            input_files.append(input_file(member._replace(is_inflated=True), archive.location, archive.detail.version))
        else:
            input_files.append(input_file(member._replace(offset=offset), spool.location, spool_version))
    return input_files


@contextmanager
def translating_errors(path: str | None) -> Iterator[None]:
    """Name the file in any failure, and decide whether it is a bad file, which `skip_bad_files` may skip."""
    try:
        yield
    except (MapReduceError, MemoryError):
        raise
    except Exception as error:
        raise _translated(error, path) from None


def _translated(error: Exception, path: str | None) -> InputError:
    """Return our error for a failure to read a file.

    Each decompressor and parser has exceptions of its own for damage. NotImplementedError means a valid file that
    uses a feature we lack, and a store's failure has become a FetchError by now. Neither is a bad file.
    """
    kind = InputError if isinstance(error, NotImplementedError | ImportError) else BadFileError
    return kind(f"cannot read {RecordLocation(path)}: {files.describe(error)}")


@contextmanager
def open_file(split: InputSplit, end: int) -> Iterator[BinaryIO]:
    """Open the whole file that a split is part of. Any of it can be read, but nothing is read ahead past `end`."""
    detail: FileDetail = split.detail
    member = detail.member
    try:  # as in `translating_errors`, which a job with many small files would feel
        if detail.is_followed:
            from .._fs.pipes import PipeFollower

            yield cast(BinaryIO, PipeFollower(split.location))
            return
        guard = streams.fetching(RecordLocation(split.path))
        with streams.open_planned(split.location, detail.version, member.end if member else end, guard) as file:
            if member is None:
                yield file
            else:
                from .._fs.archives import open_member

                yield open_member(file, member)
    except (MapReduceError, MemoryError):
        raise
    except Exception as error:
        raise _translated(error, split.path) from None

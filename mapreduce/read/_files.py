"""Sources that are made of files."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

from .._compression import compressors
from .._fs import files, streams
from .._fs.base import FileVersion, InputFile
from .._os import machine
from ..errors import BadFileError, InputError, MapReduceError
from ._frames import is_frame
from ._location import RecordLocation
from ._source import Batch, Batched, InputSplit, Planning, Reject, Source

if TYPE_CHECKING:
    from .._fs.archives import Member

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]

_USUAL_COMPRESSION = 4
_ENDLESS = FileVersion(1 << 62, "")


class Planned(NamedTuple):
    """The `detail` of a file's pieces."""

    stamp: FileVersion  # of what is at the piece's location
    origin: tuple[str, FileVersion]  # of the user's file, or a pipe's copy
    member: "Member | None" = None
    folders: Mapping[str, tuple[str | None, Any, type]] = {}  # columns that its folders give: text, value and type
    is_followed: bool = False  # a pipe that is still being copied

    @property
    def size(self) -> int:
        return self.stamp.size if self.member is None else self.member.size


class FileSource(Batched):
    _opens_archives = True
    _has_columns = False
    _reads_in_order = False  # so it can follow a pipe
    _columns: Sequence[str] | None  # only in a source that can choose them

    def __init__(self, paths: Paths) -> None:
        listed: Any = [paths] if isinstance(paths, str | bytes | os.PathLike) else paths
        if not isinstance(listed, Iterable) or isinstance(listed, Mapping) or is_frame(listed):
            raise TypeError(f"expected a path or a list of paths, not {type(paths).__name__}")
        self._patterns = [files.normalize(path) for path in listed]
        if not self._patterns:
            raise ValueError("the list of paths is empty")

    def __repr__(self) -> str:
        more = f" and {len(self._patterns) - 1:,} more" if len(self._patterns) > 1 else ""
        return f"<{type(self).__name__} source of {RecordLocation(self._patterns[0])}{more}>"

    def _narrowed_to(self, columns: Sequence[str]) -> Source:
        if vars(self).get("_columns", ()) is not None:
            return self
        fewer = copy.copy(self)
        fewer._columns = columns
        return fewer

    def _list_input_files(self, index: int, planning: Planning) -> list[InputSplit]:
        from . import _listing

        wholes, below = [], []
        for found in (found for pattern in self._patterns for found in _listing.find(pattern, planning.skip_file)):
            try:
                more = self._wholes_of(index, found, planning)
            except BadFileError as error:
                if planning.skip_file is None:
                    raise error.fatal() from None
                planning.skip_file(found.path, str(error))
                continue
            wholes += more
            below += [f"{found.below}/{it.detail.member.name}" if it.detail.member else found.below for it in more]
        if not self._has_columns or not any("=" in path for path in below):
            return wholes
        from ._folders import columns_of

        pairs = zip(wholes, columns_of(below), strict=True)
        return [whole._replace(detail=whole.detail._replace(folders=columns)) for whole, columns in pairs]

    def _wholes_of(self, index: int, found: InputFile, planning: Planning) -> list[InputSplit]:
        path, location, stamp, _ = found
        may_be_archive = any(end in path.lower() for end in (".zip", ".tar", ".tgz", ".tbz2", ".txz"))
        if stamp is None:
            location, goes_on = _spool(found, planning, self._reads_in_order and not may_be_archive)
            if goes_on:
                return [
                    InputSplit(
                        index,
                        path,
                        location,
                        0,
                        _ENDLESS.size,
                        0,
                        Planned(_ENDLESS, (location, _ENDLESS), is_followed=True),
                    )
                ]
            stamp = files.stamp(location)
        location = files.absolute(location)
        whole = _whole(index, path, location, Planned(stamp, (location, stamp)))
        return _members(whole, planning, self._reads_in_order) if self._opens_archives and may_be_archive else [whole]

    def _split_identity(self, piece: InputSplit) -> Any:
        place = piece.path, files.absolute(piece.path or ""), piece.start, piece.end, piece.slicing
        return ascii((place, piece.detail.folders))

    def _input_file_version(self, piece: InputSplit) -> tuple[str, FileVersion] | None:
        return piece.detail.origin  # type: ignore[no-any-return]

    def _source_identity(self) -> Any:
        return type(self), vars(self) | {"_patterns": None}


def whole_of(piece: InputSplit) -> InputSplit:
    return piece._replace(start=0, end=piece.detail.size, states=None, slice=None)


def may_be_garbled(piece: InputSplit) -> bool:
    """Whether damage could show as wrong text, long before the checksum at the file's end."""
    if not isinstance(planned := piece.detail, Planned) or planned.is_followed:
        return False
    return bool(planned.member or piece.slice or compressors.by_name(piece.path or ""))


def _whole(index: int, path: str, location: str, planned: Planned) -> InputSplit:
    weight = planned.size * (_USUAL_COMPRESSION if compressors.by_name(path) else 1)
    return InputSplit(index, path, location, 0, planned.size, weight, planned)


def _spool(file: InputFile, planning: Planning, may_follow: bool) -> tuple[str, bool]:
    """Where its copy is, and whether that is still growing."""
    from .._fs import pipes

    with reading(file.path), streams.fetching(RecordLocation(file.path)):
        if may_follow and planning.follow and files.store_of(file.location).is_local:
            return planning.follow(file.location)
        return pipes.copy(file.location, planning.new_spool), False


def _members(whole: InputSplit, planning: Planning, reads_in_order: bool) -> list[InputSplit]:
    from .._fs import archives
    from .._fs.compressed_tar import Copying

    assert whole.path is not None
    if (kind := archives.kind_of(whole.path)) is None:
        return [whole]
    name = whole.path.partition("?")[0] if whole.path.startswith(("http://", "https://")) else whole.path

    def piece_of(
        member: "Member", location: str = whole.location, stamp: FileVersion = whole.detail.stamp
    ) -> InputSplit:
        return _whole(whole.input, f"{name}/{member.name}", location, whole.detail._replace(stamp=stamp, member=member))

    with open_piece(whole, end=0) as file:
        chunks = compressors.decompressed(file, whole.path, 1 << 20, machine.usable_cores()) if kind == "tar" else None
        if chunks is None:
            return list(map(piece_of, archives.members_of(file, kind)))
        with files.creating(planning.new_spool()) as copy:  # whose members can then be reached in any order
            members = archives.members_of(cast(BinaryIO, text := Copying(chunks, copy.write, reads_in_order)), kind)
            text.finish()
    stamp = files.stamp(copy.location)
    return [
        piece_of(it._replace(is_inflated=True))
        if (offset := text.in_copy(it.offset, it.size)) is None
        else piece_of(it._replace(offset=offset), copy.location, stamp)
        for it in members
    ]


@contextmanager
def reading(path: str | None) -> Iterator[None]:
    """Name the file in any failure, and decide whether it is a bad file, which `skip_bad_files` may skip.

    Each decompressor and parser has exceptions of its own for damage. NotImplementedError means a valid file that
    uses a feature we lack, and a store's failure has become a FetchError by now. Neither is a bad file.
    """
    try:
        yield
    except (MapReduceError, MemoryError):
        raise
    except (NotImplementedError, ImportError) as error:
        raise InputError(f"cannot read {RecordLocation(path)}: {files.describe(error)}") from None
    except Exception as error:
        raise BadFileError(f"cannot read {RecordLocation(path)}: {files.describe(error)}") from None


@contextmanager
def open_piece(piece: InputSplit, end: int) -> Iterator[BinaryIO]:
    """The piece's whole file. Nothing is read ahead past `end`."""
    member: Member | None = piece.detail.member
    if piece.detail.is_followed:
        from .._fs.pipes import Follower

        with reading(piece.path):
            yield cast(BinaryIO, Follower(piece.location))
        return
    guard = partial(streams.fetching, RecordLocation(piece.path))
    with (
        reading(piece.path),
        streams.open_planned(piece.location, piece.detail.stamp, member.end if member else end, guard) as file,
    ):
        if member is None:
            yield file
        else:
            from .._fs.archives import open_member

            yield open_member(file, member)


class FileNames(FileSource):
    _opens_archives = False

    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        here = piece.path is not None and files.absolute(piece.path) == piece.location
        yield Batch([piece.path if here else piece.location], lambda _: RecordLocation(piece.path), lambda: [0])

"""The members of tar and zip files."""

import posixpath
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple, cast

from . import compression, names
from .streams import PlannedFile

_ARCHIVE = r"\.(zip|tar|tgz|tbz2|txz|tar\.(gz|gzip|bz2|xz|zst|zstd))$"
_ZIP_HEADER = struct.Struct("<4s22xHH")  # its mark, and the lengths of the name and extras that follow it


class Member(NamedTuple):
    name: str
    offset: int
    size: int
    packing: tuple[int, int, int] | None = None  # in a zip file: the method, the packed size and the checksum
    is_inflated: bool = False  # its offset is in the text of a compressed tar file

    @property
    def end(self) -> int:
        """About where it ends in the archive, or later."""
        return self.offset + (self.size if self.packing is None else self.packing[1] + 1024)


def kind_of(path: str) -> str | None:
    """By name alone: many formats, such as xlsx, are zip files inside."""
    found = re.search(_ARCHIVE, compression.bare_name(path))
    return found and ("zip" if found[1] == "zip" else "tar")


def members_of(file: BinaryIO, kind: str) -> list[Member]:
    """Those that a directory would show, if the archive were unpacked into it."""
    by_name = {posixpath.normpath(m.name).lstrip("/"): m for m in (_in_zip if kind == "zip" else _in_tar)(file)}
    shown = [name for name in by_name if not any(names.is_hidden(step) for step in name.split("/") if step != "..")]
    if not shown and names.SUCCESS not in map(posixpath.basename, by_name):
        raise ValueError("it holds no file to read; names that start with . or _ are passed over")
    return [by_name[name]._replace(name=name) for name in sorted(shown)]


def _in_zip(file: BinaryIO) -> Iterator[Member]:
    import zipfile

    try:
        infos = zipfile.ZipFile(file).infolist()
    except zipfile.BadZipFile as error:
        raise ValueError(f"{error}; it may have been cut short, since the list of members comes last") from None
    for info in infos:
        if info.flag_bits & 1:
            raise ValueError(f"its member {info.filename} is encrypted")
        if info.external_attr >> 28 == 0xA:
            raise ValueError(f"its member {info.filename} is a link; unpack the archive")
        if not info.is_dir():
            packing = info.compress_type, info.compress_size, info.CRC
            yield Member(info.filename, info.header_offset, info.file_size, packing)


def _in_tar(file: BinaryIO) -> Iterator[Member]:
    import tarfile

    archive = tarfile.open(fileobj=file, mode="r:")
    infos = archive.getmembers()
    file.seek(archive.offset)
    if (rest := file.read(1 << 20)).strip(b"\0") or not rest:  # tarfile takes a bad header for the end
        raise ValueError(f"it is cut short or damaged at byte {archive.offset}")
    by_name = {posixpath.normpath(info.name): info for info in infos}
    for info in infos:
        target: Any = info
        for _ in range(10):
            if target is not None and (target.islnk() or target.issym()):
                base = posixpath.dirname(target.name) if target.issym() else ""
                target = by_name.get(posixpath.normpath(posixpath.join(base, target.linkname)))
        if target is None or target.issparse():
            raise ValueError(f"its member {info.name} is sparse, or a link that leads outside; unpack the archive")
        if target.isreg():
            yield Member(info.name, target.offset_data, target.size)


def open_member(archive: BinaryIO, member: Member) -> BinaryIO:
    if member.is_inflated:
        from .inflated import Inflated

        packed = archive

        def from_top() -> Iterator[bytes]:
            packed.seek(0)
            return compression.decompressed(packed, ".tgz", 1 << 18) or iter(())

        archive = cast(BinaryIO, Inflated(from_top))
    if member.packing is None:

        def fetch(count: int, position: int) -> bytes:
            archive.seek(member.offset + position)
            return archive.read(count)

        return cast(BinaryIO, PlannedFile(member.name, member.size, fetch))
    import zipfile

    # Not through a ZipFile, which would read the list of all members again for each.
    archive.seek(member.offset)
    mark, *lengths = _ZIP_HEADER.unpack(archive.read(_ZIP_HEADER.size))
    if mark != b"PK\3\4":
        raise ValueError("its header is damaged")
    archive.seek(member.offset + _ZIP_HEADER.size + sum(lengths))
    info = zipfile.ZipInfo(member.name)
    info.file_size, (info.compress_type, info.compress_size, info.CRC) = member.size, member.packing
    opened = zipfile.ZipExtFile(archive, "r", info)
    opened.name = f"{member.name} in the archive"  # xopen would go by an extension
    return cast(BinaryIO, opened)

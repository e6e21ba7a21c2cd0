"""The members of tar and zip files."""

import os
import posixpath
import re
import stat
import struct
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, cast

from .._compression import compressors
from . import hidden, names
from .streams import PlannedFile

_ARCHIVE = r"\.(zip|tar|tgz|tbz2|txz|tar\.(gz|gzip|bz2|xz|zst|zstd))$"
_ZIP_HEADER = struct.Struct("<4s22xHH")  # its mark, and the lengths of the name and extras that follow it
_ZIP_METHODS = {9: "Deflate64", 93: "zstd", 95: "xz", 98: "PPMd"}
_UNIX_SYSTEMS = (3, 19)  # a zip file's numbers for Unix and macOS
_MOST_LINKS = 40  # in one path, as on Linux
_LONGEST_PATH = 4096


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


class _Symlink(NamedTuple):
    target: str


class _Unsupported(NamedTuple):
    """A member that cannot be read in place. That is an error only if it is visible."""

    reason: str


_BROKEN_LINK = _Unsupported("is a link to something that the archive does not hold")
_Contents = dict[str, Member | _Symlink | _Unsupported | None]  # by name; None is a directory or a special file


def kind_of(path: str) -> str | None:
    """By name alone: many formats, such as xlsx, are zip files inside."""
    found = re.search(_ARCHIVE, compressors.bare_name(path))
    return found and ("zip" if found[1] == "zip" else "tar")


def members_of(file: BinaryIO, kind: str) -> list[Member]:
    """Return the members that a directory would show, if the archive were unpacked into it."""
    contents = _in_zip(file) if kind == "zip" else _in_tar(file)
    members = []
    for name, content in sorted(_visible_files(contents).items()):
        if isinstance(content, _Unsupported):
            raise NotImplementedError(f"its member {name} {content.reason}; unpack the archive")
        members.append(content._replace(name=name))
    if not members and names.SUCCESS not in map(posixpath.basename, contents):
        raise ValueError(f"it holds no file to read; {hidden.RULE}")
    return members


def _normalized(name: str) -> str:
    return posixpath.normpath(name).lstrip("/")


def _is_visible(path: str) -> bool:
    return not any(hidden.is_hidden(step) for step in path.split("/") if step != "..")


def _visible_files(contents: _Contents) -> dict[str, Member | _Unsupported]:
    """Apply a directory's rules: skip hidden names, follow symbolic links, and give each file one path."""
    ordered = sorted(contents)
    files: dict[str, Member | _Unsupported] = {}
    seen = set()
    waiting = deque((name, name) for name in ordered if _is_visible(name))  # the path to show, and the member's own
    links = deque[tuple[str, str]]()  # followed last, so that a file goes by its own name if that is visible
    while waiting or links:
        if waiting:
            path, name = waiting.popleft()
            content = contents[name]
            if name in seen or content is None:
                continue
            seen.add(name)
            if isinstance(content, _Symlink):
                links.append((path, name))
            else:
                files[path] = content
            continue
        path, name = links.popleft()
        target = _resolved(name, contents)
        if target is None:
            files[path] = _BROKEN_LINK
        elif contents.get(target) is not None:
            waiting.append((path, target))
        elif target:  # not the archive's root, all of which is listed already
            below = ordered[bisect_left(ordered, target + "/") : bisect_left(ordered, target + "0")]  # "0" follows "/"
            if not below and target not in contents:
                files[path] = _BROKEN_LINK
            start = len(target)
            waiting.extend((path + inner[start:], inner) for inner in below if _is_visible(inner[start:]))
    return files


def _resolved(name: str, contents: _Contents) -> str | None:
    """Return the path with every symbolic link in it followed. None if that loops, or leaves the archive."""
    done, remaining, followed = list[str](), deque(name.split("/")), 0
    while remaining:
        step = remaining.popleft()
        if step == "..":
            if not done:
                return None
            done.pop()
        elif isinstance(link := contents.get("/".join([*done, step])), _Symlink):
            followed += 1
            if followed > _MOST_LINKS or link.target.startswith("/"):
                return None
            remaining.extendleft(reversed(link.target.split("/")))
        elif step not in ("", "."):
            done.append(step)
    return "/".join(done)


def _in_zip(file: BinaryIO) -> _Contents:
    import zipfile

    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile as error:
        raise ValueError(f"{error}; it may have been cut short, since the list of members comes last") from None
    methods = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA}
    methods.add(getattr(zipfile, "ZIP_ZSTANDARD", zipfile.ZIP_STORED))  # since Python 3.14
    contents: _Contents = {}
    for info in archive.infolist():
        # Some Windows tools separate folders with backslashes. On Unix, a backslash is a part of the name.
        path = info.filename if info.create_system in _UNIX_SYSTEMS else info.filename.replace("\\", "/")
        name = _normalized(path)
        if path.endswith("/"):
            contents[name] = None
        elif info.flag_bits & 1:
            contents[name] = _Unsupported("is encrypted")
        elif info.compress_type not in methods:
            method = _ZIP_METHODS.get(info.compress_type, f"method {info.compress_type}")
            contents[name] = _Unsupported(f"is compressed with {method}, which Python's zipfile cannot read")
        elif stat.S_ISLNK(info.external_attr >> 16):
            with archive.open(info) as target:
                contents[name] = _Symlink(os.fsdecode(target.read(_LONGEST_PATH)))
        else:
            packing = info.compress_type, info.compress_size, info.CRC
            contents[name] = Member(name, info.header_offset, info.file_size, packing)
    return contents


def _in_tar(file: BinaryIO) -> _Contents:
    import tarfile

    archive = tarfile.open(fileobj=file, mode="r:")
    infos = archive.getmembers()
    file.seek(archive.offset)
    if (rest := file.read(1 << 20)).strip(b"\0") or not rest:  # tarfile takes a bad header for the end
        raise ValueError(f"it is cut short or damaged at byte {archive.offset}")
    contents: _Contents = {}
    for info in infos:
        name = _normalized(info.name)
        if info.islnk():  # to the member that has that name so far, even if a later one replaces it
            contents[name] = contents.get(_normalized(info.linkname), _BROKEN_LINK)
        elif info.issym():
            contents[name] = _Symlink(info.linkname)
        elif info.issparse():
            contents[name] = _Unsupported("is sparse")
        elif info.isreg():
            contents[name] = Member(name, info.offset_data, info.size)
        else:
            contents[name] = None
    return contents


def open_member(archive: BinaryIO, member: Member) -> BinaryIO:
    if member.is_inflated:
        from .compressed_tar import Inflated

        packed = archive

        def from_top() -> Iterator[bytes]:
            packed.seek(0)
            return compressors.decompressed(packed, ".tgz", 1 << 18) or iter(())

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

"""List and open the members of tar and zip files, without unpacking the archive."""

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
_ZIP_HEADER = struct.Struct("<4s22xHH")  # a member's signature, and the lengths of the name and extras that follow it
_ZIP_ENCRYPTED = 1  # a bit of a member's flags
_ZIP_METHODS = {9: "Deflate64", 93: "zstd", 95: "xz", 98: "PPMd"}
_UNIX_SYSTEMS = (3, 19)  # a zip file's numbers for Unix and macOS
_MOST_LINKS = 40  # in one path, as on Linux
_LONGEST_PATH = 4096


class Member(NamedTuple):
    """Says where a file is in an archive, and how it is packed."""

    name: str
    offset: int
    size: int
    packing: tuple[int, int, int] | None = None  # in a zip file: the method, the packed size and the checksum
    is_inflated: bool = False  # its offset counts the decompressed bytes of a compressed tar file

    @property
    def end(self) -> int:
        """Return about where the member ends in the archive. For a zip file, this allows 1 KB for its header."""
        if self.packing is None:
            return self.offset + self.size
        _, packed_size, _ = self.packing
        return self.offset + packed_size + 1024


class _Symlink(NamedTuple):
    """Stands for a member that is a symbolic link."""

    target: str


class _Unsupported(NamedTuple):
    """Stands for a member that cannot be read in place. That is an error only if it is visible."""

    reason: str


_BROKEN_LINK = _Unsupported("is a link to something that the archive does not hold")
_Contents = dict[str, Member | _Symlink | _Unsupported | None]  # by name; None is a directory or a special file


def kind_of(path: str) -> str | None:
    """Return "zip" or "tar" for an archive, or None. Only the name counts, since formats such as xlsx are zip files."""
    match = re.search(_ARCHIVE, compressors.bare_name(path))
    if match is None:
        return None
    return "zip" if match[1] == "zip" else "tar"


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
    done: list[str] = []
    remaining = deque(name.split("/"))
    followed = 0
    while remaining:
        step = remaining.popleft()
        if step == "..":
            if not done:
                return None
            done.pop()
            continue
        link = contents.get("/".join([*done, step]))
        if isinstance(link, _Symlink):
            followed += 1
            if followed > _MOST_LINKS or link.target.startswith("/"):
                return None
            remaining.extendleft(reversed(link.target.split("/")))
        elif step not in ("", "."):
            done.append(step)
    return "/".join(done)


def _in_zip(file: BinaryIO) -> _Contents:
    """Read the list of all members of a zip file."""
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
        elif info.flag_bits & _ZIP_ENCRYPTED:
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
    """Read the list of all members of a tar file."""
    import tarfile

    archive = tarfile.open(fileobj=file, mode="r:")
    infos = archive.getmembers()
    file.seek(archive.offset)
    rest = file.read(1 << 20)
    if not rest or rest.strip(b"\0"):  # tarfile takes a bad header for the end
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
    """Return a stream of a member's bytes, which reads from the open archive."""
    if member.is_inflated:
        archive = _decompressing(archive)
    if member.packing is not None:
        return _open_zip_member(archive, member, member.packing)

    def fetch(count: int, position: int) -> bytes:
        archive.seek(member.offset + position)
        return archive.read(count)

    return cast(BinaryIO, PlannedFile(member.name, member.size, fetch))


def _decompressing(archive: BinaryIO) -> BinaryIO:
    """Return a compressed tar file as a plain one."""
    from .compressed_tar import DecompressedTar

    def from_start() -> Iterator[bytes]:
        archive.seek(0)
        return compressors.decompressed(archive, ".tgz", 1 << 18) or iter(())

    return cast(BinaryIO, DecompressedTar(from_start))


def _open_zip_member(archive: BinaryIO, member: Member, packing: tuple[int, int, int]) -> BinaryIO:
    """Open a member by its offset. A ZipFile would read the list of all members again for each one."""
    import zipfile

    archive.seek(member.offset)
    signature, *lengths = _ZIP_HEADER.unpack(archive.read(_ZIP_HEADER.size))
    if signature != b"PK\3\4":
        raise ValueError("its header is damaged")
    archive.seek(member.offset + _ZIP_HEADER.size + sum(lengths))
    info = zipfile.ZipInfo(member.name)
    info.file_size = member.size
    info.compress_type, info.compress_size, info.CRC = packing
    opened = zipfile.ZipExtFile(archive, "r", info)
    opened.name = f"{member.name} in the archive"  # xopen would go by an extension
    return cast(BinaryIO, opened)

"""The store for web servers. fsspec's own reads are not used, since they trust a server to honour a range."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO
from urllib.parse import unquote, urlsplit

from .._compression import compressors
from ..errors import ChangedError
from .base import DirectoryEntry, FileVersion, InputFile, TransientError
from .drivers import driver
from .http_client import get
from .index_pages import Link, links_below, path_steps
from .remote import RemoteStore
from .tree import directory_tree


def _ends_in_slash(url: str) -> bool:
    return urlsplit(url).path.endswith("/")


def _with_login_of(source: str, url: str) -> str:
    """Return `url` with the login that `source` holds, if both lead to the same server."""
    given = urlsplit(source)
    linked = urlsplit(url)
    default_port = 443 if given.scheme == "https" else 80
    servers = {(parts.scheme, parts.hostname, parts.port or default_port) for parts in (given, linked)}
    return linked._replace(netloc=given.netloc).geturl() if len(servers) == 1 else url


def _identity(url: str) -> str:
    """Return one spelling for the ways to write a URL's host and path."""
    return "/".join([urlsplit(url).netloc.rpartition("@")[2], *path_steps(url)])


def _link_entry(path: str, name: str, link: Link) -> DirectoryEntry:
    """Return the entry of a link. Only `examine` can tell whether it leads to a file or to another index page."""
    query = f"?{link.query}" if link.query else ""
    identity = _identity(link.url) + query
    return DirectoryEntry(path + query, name, identity, is_directory=False, stored_at=link.url, needs_examining=True)


class HttpStore(RemoteStore):
    """Reads files from web servers, and lists a directory by the links on its index page.

    An entry's `path` is below the URL that the user gave, and its `stored_at` is the URL that was linked to.
    """

    def __init__(self, expected: FileVersion | None = None) -> None:
        self._expected = expected

    def pinned_to(self, version: FileVersion) -> "HttpStore":
        return HttpStore(version)

    def unescaped(self, location: str) -> str:
        return unquote(location.partition("?")[0])

    def absolute(self, location: str) -> str:
        return location

    def join(self, directory: str, name: str) -> str:
        return super().join(directory.partition("?")[0], name)

    def _probe(self, system: Any, url: str) -> tuple[FileVersion | None, str | None]:
        """Request the first byte. Return the version if the server serves ranges, and the final URL if it sent HTML."""
        with get(system, url, (0, 1)) as reply:
            span = reply.span()
            version = None
            if span and (span.start, span.end) == (0, 1) and len(reply.read()) == 1:
                version = FileVersion(span.file_size, reply.version)
            is_page = reply.is_html and reply.status != 416
            return version, reply.url if is_page else None

    def look(self, location: str) -> DirectoryEntry:
        version, page = self._ask(location, self._probe)
        name = urlsplit(location).path.rpartition("/")[2]
        if page is not None and (_ends_in_slash(page) or _ends_in_slash(location)):
            return DirectoryEntry(location, name, _identity(page), is_directory=True, stored_at=location)
        return DirectoryEntry(location, name, location, is_directory=False, stamp=version)

    def examine(self, entry: DirectoryEntry) -> DirectoryEntry:
        """Find out whether a link leads to a file or to another index page, which its spelling need not show."""
        url = entry.stored_at or entry.path
        entry = entry._replace(needs_examining=False)
        try:
            version, page = self._ask(url, self._probe)
        except FileNotFoundError:
            if _ends_in_slash(url):
                raise
            return entry  # a broken link, which is an error only if the job reads it
        if page is None and _ends_in_slash(url):
            raise OSError("it is linked to as a directory, but the server sent no index page")
        if page is None or urlsplit(url).path.lower().endswith((".html", ".htm")):
            return entry._replace(stamp=version)
        asked = path_steps(url)
        answered = path_steps(page)
        is_index = _ends_in_slash(url) or _ends_in_slash(page) or bool(self._links(url))
        is_alias = is_index and len(asked) == len(answered) and asked[:-1] == answered[:-1]  # `latest`, for `v2/`
        if asked[-1] not in answered and not is_alias:
            raise OSError(f"the server redirects it to the unrelated page {page}")
        if not is_index:
            return entry._replace(stamp=version)
        return entry._replace(identity=_identity(page), is_directory=True, is_link=asked != answered)

    def _links(self, location: str) -> list[Link]:
        """Fetch an index page, and return its links to what lies below it."""

        def read_page(system: Any, url: str) -> list[Link]:
            with get(system, url) as reply:
                html = reply.decoded().read().decode(reply.response.charset or "utf-8", "surrogateescape")
            page = reply.url
            if path_steps(page)[-1:] in (["index.html"], ["index.htm"]) and _ends_in_slash(url):
                page = page.partition("?")[0].rpartition("/")[0] + "/"
            return [link._replace(url=_with_login_of(url, link.url)) for link in links_below(page, html)]

        return self._ask(location, read_page)

    def entries(self, directory: DirectoryEntry, deep: bool) -> list[DirectoryEntry]:
        links = self._links(directory.stored_at or self.join(directory.path, ""))
        linked = {link.steps for link in links}

        def is_in_linked_folder(link: Link) -> bool:
            return any(link.steps[:depth] in linked for depth in range(1, len(link.steps)))

        # A folder that is linked to is listed by its own page. Any other is known only by the links into it.
        contents = (("/".join(link.steps), link) for link in links if not is_in_linked_folder(link))
        return directory_tree(self, directory.path, contents, _link_entry)

    def input_file(self, entry: DirectoryEntry, named: bool) -> InputFile | None:
        if entry.needs_examining:
            entry = self.examine(entry)
        return InputFile(entry.path, entry.stored_at or entry.path, entry.stamp)

    def version_of(self, location: str) -> FileVersion:
        def ask(system: Any, url: str) -> FileVersion:
            version, _ = self._probe(system, url)
            if version is None:
                raise TransientError("the server no longer serves ranges of it")
            return version

        return self._ask(location, ask)

    def _get(self, system: Any, path: str, start: int, end: int) -> bytes:
        data = bytearray()
        position = start
        while position < end:  # a server may send less than was asked, if it says so
            with get(system, path, (position, end)) as reply:
                if reply.status == 416:  # the range begins past the end of the file
                    break
                span = reply.span()
                if span is None or not position == span.start < span.end <= end:
                    sent = reply.headers.get("Content-Range", "the whole file")
                    raise TransientError(f"the server sent {sent} when asked for bytes {position}-{end - 1}")
                self._check_version(path, FileVersion(span.file_size, reply.version))
                data += reply.read()
                received = start + len(data) - position
                if received != span.end - position:
                    raise TransientError(f"the server sent {received} of {span.end - position} bytes")
                position = span.end
                if span.end == span.file_size and end <= span.file_size:
                    break
        return bytes(data)

    def _check_version(self, url: str, sent: FileVersion) -> None:
        """Refuse a range of another version of the file. Each request may reach another cache or mirror."""
        expected = self._expected
        if expected is not None and (sent.size != expected.size or sent.version not in ("", expected.version)):
            raise ChangedError(
                f"{url} changed while the job ran: the server sent a range of another version. "
                "Run it again when the file is at rest, or download it first"
            )

    @contextmanager
    def stream(self, location: str) -> Iterator[BinaryIO]:
        with driver(location) as (system, url):
            with get(system, url) as reply:
                body = reply.decoded()
                # Some servers declare a .gz file's own compression as its encoding, and others compress it again.
                if reply.encoding != compressors.by_name(url) or compressors.kind_of(body.peek(4)) == reply.encoding:
                    yield body
                    return
            with get(system, url) as reply:
                yield io.BufferedReader(reply)


HTTP = HttpStore()

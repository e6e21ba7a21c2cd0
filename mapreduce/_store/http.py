"""Web servers, which may ignore a range, and which fsspec would then believe. Its session does the asking."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, cast
from urllib.parse import unquote, urlsplit

from .base import Entry, Found, PassingError, Stamp
from .drivers import driver
from .remote import RemoteStore

_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")


class _Reply(io.RawIOBase):
    """The body is as it was sent: one that the server compressed is decompressed as any file is."""

    def __init__(self, system: Any, url: str, span: tuple[int, int] | None) -> None:
        from fsspec.asyn import sync

        self._wait = partial(sync, system.loop)
        headers = {**system.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
        if span is not None:
            headers["Range"] = f"bytes={span[0]}-{span[1] - 1}"

        async def send() -> Any:
            options = system.kwargs | {"headers": headers, "auto_decompress": False}
            return await (await system.set_session()).get(system.encode_url(url), **options)

        self._loop, self.response = system.loop, self._wait(send)
        self.status, self.headers = self.response.status, self.response.headers
        self.encoding = self.headers.get("Content-Encoding", "identity")

    def span(self) -> tuple[int, int, int] | None:
        """The start and end of what it holds, and the size of the whole file. None if it is no part of a file."""
        found = _RANGE.fullmatch(self.headers.get("Content-Range", ""))
        if self.status != 206 or found is None or self.encoding != "identity":
            return None
        return int(found[1]), int(found[2]) + 1, int(found[3])

    def read(self, count: int = -1) -> bytes:
        return bytes(self._wait(self.response.content.read, count))

    def close(self) -> None:
        if not self.closed and hasattr(self, "response"):
            self._loop.call_soon_threadsafe(self.response.release)
        super().close()


@contextmanager
def _request(system: Any, url: str, span: tuple[int, int] | None) -> Iterator[_Reply]:
    with _Reply(system, url, span) as reply:
        if reply.status != 416:  # the range begins past the end
            reply.response.raise_for_status()
        yield reply


class HttpStore(RemoteStore):
    def look(self, location: str) -> Entry:
        def probe(system: Any, url: str) -> Entry:
            with _request(system, url, (0, 1)) as reply:
                is_index = reply.response.url.path.endswith("/") and reply.response.content_type == "text/html"
                version, span = reply.headers.get("ETag") or reply.headers.get("Last-Modified", ""), reply.span()
                stamp = Stamp(span[2], version) if span and span[:2] == (0, 1) and len(reply.read()) == 1 else None
            return Entry(location, urlsplit(url).path.rpartition("/")[2], location, is_index, stamp)

        return self._ask(location, probe)

    def spelled_out(self, location: str) -> str:
        return unquote(location)

    def absolute(self, location: str) -> str:
        return location

    def entries(self, directory: Entry, deep: bool) -> list[Entry]:
        """The links of its index page that lead straight down."""
        inside = self.join(directory.path, "")
        links = self._ask(inside, lambda system, url: system.ls(url, detail=False))
        below = (link.removeprefix(inside).removeprefix("./") for link in links if link.startswith(inside))
        children = {name for name in below if re.fullmatch(r"[^/?#:]+/?", name)}
        return self._tree(inside, {name: {"type": "file"} for name in children})

    def plan(self, entry: Entry, named: bool) -> Found | None:
        return super().plan(entry if named else self.look(entry.path), named)

    def stamp(self, location: str) -> Stamp:
        def ask() -> Stamp:
            if (stamp := self.look(location).stamp) is None:
                raise PassingError("the server no longer serves ranges of it")
            return stamp

        return self.patiently(ask)

    def _get(self, system: Any, path: str, start: int, end: int) -> bytes:
        data = bytearray()
        while (at := start + len(data)) < end:  # a server may send less than was asked, if it says so
            with _request(system, path, (at, end)) as reply:
                if reply.status == 416:
                    break
                span = reply.span()
                if span is None or not at == span[0] < span[1] <= end:
                    sent = reply.headers.get("Content-Range", "the whole file")
                    raise PassingError(f"the server sent {sent} when asked for bytes {at}-{end - 1}")
                data += reply.read()
                if start + len(data) != span[1]:
                    raise PassingError(f"the server sent {start + len(data) - at} of {span[1] - at} bytes")
                if span[1] == span[2] and end <= span[2]:
                    break
        return bytes(data)

    @contextmanager
    def stream(self, location: str) -> Iterator[BinaryIO]:
        with driver(location) as (system, url), _request(system, url, None) as reply:
            if reply.status != 200 or reply.encoding not in ("identity", "gzip", "x-gzip", "zstd"):
                raise ValueError(f"the server answered with status {reply.status}, in the encoding {reply.encoding}")
            yield cast(BinaryIO, reply)


HTTP = HttpStore()

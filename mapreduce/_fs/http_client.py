"""Send GET requests through aiohttp, with the settings that fsspec's configuration gives it."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

_SILENCE_SECONDS = 60.0  # a request fails when the server has sent nothing for this long
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_ILLEGAL_IN_URL = re.compile(r"[^\w\-.~:/?#\[\]@!$&'()*+,;=%]|%(?![0-9a-fA-F]{2})", re.ASCII)


def _escaped(url: str) -> Any:
    """Return a yarl URL in which only illegal characters are escaped. A signature covers the URL's exact spelling."""
    from yarl import URL

    parts = urlsplit(url)
    origin = str(URL(f"{parts.scheme}://{parts.netloc}")).rstrip("/")
    target = f"{parts.path}?{parts.query}" if parts.query else parts.path
    target = _ILLEGAL_IN_URL.sub(lambda match: quote(match[0], errors="surrogateescape"), target)
    return URL(origin + target, encoded=True)


def _new_request(method: str, url: Any, **options: Any) -> Any:
    """Make aiohttp's request object. It is made for each redirect too, whose target may hold spaces."""
    from aiohttp import ClientRequest

    return ClientRequest(method, _escaped(str(url)), **options)


def _with_defaults(system: Any) -> Any:
    """Return the file system with our defaults for its session. fsspec keeps one instance for each set of options."""
    from aiohttp import ClientTimeout

    defaults = {
        "timeout": ClientTimeout(total=None, sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS),
        "trust_env": True,
        "requote_redirect_url": False,
        "request_class": _new_request,
    }
    options = system.storage_options | {"client_kwargs": defaults | system.client_kwargs}
    return type(system)(**options)


class ContentRange(NamedTuple):
    """Says which bytes of a file a reply holds. `end` is exclusive."""

    start: int
    end: int
    file_size: int


class Reply(io.RawIOBase):
    """Sends a request, and reads the response's body as it arrives. `decoded` undoes any Content-Encoding."""

    def __init__(self, system: Any, url: str, span: tuple[int, int] | None) -> None:
        from fsspec.asyn import sync

        system = _with_defaults(system)
        self._wait = partial(sync, system.loop)
        headers = {**system.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
        if span is not None:
            headers["Range"] = f"bytes={span[0]}-{span[1] - 1}"

        async def send() -> Any:
            options = system.kwargs | {"headers": headers, "auto_decompress": False}
            return await (await system.set_session()).get(_escaped(url), **options)

        self._loop = system.loop
        self.response = self._wait(send)
        self.status = self.response.status
        self.headers = self.response.headers
        self.url = str(self.response.url)  # after redirects, and without a login
        self.encoding = self.headers.get("Content-Encoding", "identity").lower().removeprefix("x-")
        self.version = self.headers.get("ETag", "").removeprefix("W/") or self.headers.get("Last-Modified", "")
        self.is_html = self.response.content_type in ("text/html", "application/xhtml+xml")

    def span(self) -> ContentRange | None:
        """Return the part of the file that the body holds, or None if the body is not a plain range of the file."""
        match = _CONTENT_RANGE.fullmatch(self.headers.get("Content-Range", ""))
        if self.status != 206 or match is None or self.encoding != "identity":
            return None
        return ContentRange(start=int(match[1]), end=int(match[2]) + 1, file_size=int(match[3]))

    def readable(self) -> bool:
        return True

    def read(self, count: int = -1) -> bytes:
        return bytes(self._wait(self.response.content.read, count))

    readall = read

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def decoded(self) -> Any:
        """Return the whole file as a stream, without its Content-Encoding.

        aiohttp's own decoder is not used, since it takes gzip that was cut short for a complete body.
        """
        if self.status != 200:
            raise ValueError(f"the server answered with status {self.status} when asked for the whole file")
        if self.encoding == "identity":
            return self
        if self.encoding == "gzip":
            import gzip

            return gzip.GzipFile(fileobj=io.BufferedReader(self, 1 << 20))
        if self.encoding == "zstd":
            from .._compression.zstd import zstd

            return zstd.ZstdFile(io.BufferedReader(self, 1 << 20))
        raise ValueError(f"the server sent it in the encoding {self.encoding}, unasked; download it first")

    def close(self) -> None:
        if not self.closed and hasattr(self, "response"):
            self._loop.call_soon_threadsafe(self.response.release)
        super().close()


@contextmanager
def get(system: Any, url: str, span: tuple[int, int] | None = None) -> Iterator[Reply]:
    """Request a URL, or the range `span` of it. An error status raises, except for a range that begins past the end."""
    with Reply(system, url, span) as reply:
        if reply.status != 416:
            reply.response.raise_for_status()
        yield reply

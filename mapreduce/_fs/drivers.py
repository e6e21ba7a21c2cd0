"""Find the fsspec driver of a URL, and turn whatever it raises into an OSError that says if a retry may help."""

import errno
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import MapReduceError, StorageError, how_to_install
from .base import TransientError

# Only these take a second URL after "::", which in others is a part of the name.
_CHAIN = re.compile(r"[a-z0-9]+::|(zip|tar|libarchive|reference|dir|(simple|file|block)cache)://.*::")
_LONGEST_WAIT = 300  # seconds
_PERMANENT_ERRORS = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError, FileExistsError)


def is_past_the_end(error: Exception) -> bool:
    """Return whether a driver's error means that the requested range begins after the last byte."""
    if isinstance(error, OSError) and error.errno == errno.EINVAL:  # s3fs
        return "range" in str(error).lower()
    return 416 in (getattr(error, "code", None), getattr(error, "status_code", None))  # gcsfs, adlfs


def _retry_after(error: Exception) -> float:
    """Return the seconds to wait that an HTTP error's Retry-After header gives, as a number or as a date."""
    from email.utils import mktime_tz, parsedate_tz

    header = (getattr(error, "headers", None) or {}).get("Retry-After", "").strip()
    if header.isdecimal():
        return float(header)
    date = parsedate_tz(header)
    return mktime_tz(date) - time.time() if date else 0.0


def _from_http_status(error: Exception, status: int) -> OSError:
    """Return the OSError for a reply with an error status. It is transient if the server may do better later."""
    if status in (404, 410):
        return FileNotFoundError()
    message = f"HTTP {status} {getattr(error, 'message', '')}".strip()
    if status < 500 and status not in (408, 425, 429):
        return OSError(message)
    seconds = _retry_after(error)
    if seconds > _LONGEST_WAIT:
        return OSError(f"{message}; the server asks to try again in {seconds:,.0f} seconds")
    transient = TransientError(message)
    transient.retry_after = seconds
    return transient


def _translated(error: Exception) -> OSError:
    """Return the OSError for any exception of a driver. What is not known to be permanent counts as transient."""
    status = getattr(error, "status", None)
    if isinstance(status, int):
        return _from_http_status(error, status)
    if isinstance(error, OSError):
        if isinstance(error, (TransientError, *_PERMANENT_ERRORS)) or error.errno == errno.EINVAL:
            return error
        return TransientError(str(error) or repr(error))
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, ValueError | TypeError | LookupError | NotImplementedError):  # the request itself is wrong
        return OSError(message)
    return TransientError(message)


@contextmanager
def as_os_errors() -> Iterator[None]:
    """Turn whatever a driver raises in the block into an OSError. Our own errors pass unchanged."""
    try:
        yield
    except MapReduceError:
        raise
    except Exception as error:
        raise _translated(error) from None


@contextmanager
def driver(url: str) -> Iterator[tuple[Any, str]]:
    """Yield the fsspec file system and the path of a URL. Whatever the driver raises comes out as an OSError."""
    with as_os_errors():
        try:
            import fsspec

            if "::" in url and not _CHAIN.match(url):
                system = fsspec.core.url_to_fs(url.replace("::", "__"))[0]
                path = system._strip_protocol(url)
            else:
                system, path = fsspec.core.url_to_fs(url)
        except ImportError as error:
            extra = "s3" if url.startswith("s3") else "urls"
            raise StorageError(f"cannot use {url}: {error}. Run: {how_to_install(extra)}") from None
        system.invalidate_cache()  # fsspec keeps listings for ever
        yield system, path

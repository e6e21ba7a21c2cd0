"""fsspec's drivers, with whatever they raise made an OSError that says if another try may help."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import MapReduceError, StorageError, how_to_install
from .base import PassingError

# Only these take a second URL after "::", which in others is a part of the name.
_CHAIN = re.compile(r"[a-z0-9]+::|(zip|tar|libarchive|reference|dir|(simple|file|block)cache)://.*::")


def _translated(error: Exception) -> OSError:
    if isinstance(status := getattr(error, "status", None), int):
        if status in (404, 410):
            return FileNotFoundError()
        passing = status in (408, 425, 429) or status >= 500
        return (PassingError if passing else OSError)(f"HTTP {status} {getattr(error, 'message', '')}".strip())
    if isinstance(error, OSError):
        lasting = (
            FileNotFoundError,
            PermissionError,
            IsADirectoryError,
            NotADirectoryError,
            FileExistsError,
            PassingError,
        )
        return (
            error
            if isinstance(error, lasting) or error.errno == errno.EINVAL
            else PassingError(str(error) or repr(error))
        )
    mistaken = isinstance(error, ValueError | TypeError | LookupError | NotImplementedError)
    return (OSError if mistaken else PassingError)(f"{type(error).__name__}: {error}")


@contextmanager
def as_os_errors() -> Iterator[None]:
    try:
        yield
    except MapReduceError:
        raise
    except Exception as error:
        raise _translated(error) from None


@contextmanager
def driver(url: str) -> Iterator[tuple[Any, str]]:
    """The file system and path of a URL. Whatever its driver raises comes out as OSError."""
    with as_os_errors():
        try:
            import fsspec

            if "::" in url and not _CHAIN.match(url):
                system = fsspec.core.url_to_fs(url.replace("::", "__"))[0]
                path = system._strip_protocol(url)
            else:
                system, path = fsspec.core.url_to_fs(url)
        except ImportError as error:
            raise StorageError(
                f"cannot use {url}: {error}. Run: {how_to_install('s3' if url.startswith('s3') else 'urls')}"
            ) from None
        system.invalidate_cache()  # fsspec keeps listings for ever
        yield system, path

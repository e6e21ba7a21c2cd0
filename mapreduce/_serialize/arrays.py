"""NumPy arrays as bytes that workers map. NumPy's own pickling would copy those that are strided, or of times."""

import mmap
import os
import sys
from collections.abc import Iterator
from typing import Any

_CHUNK_BYTES = 4 << 20


def is_plain(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) in (numpy.ndarray, numpy.memmap) and not value.dtype.hasobject


def order_of(array: Any) -> str:
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"


def chunks_of(array: Any) -> Iterator[bytes]:
    count = max(1, _CHUNK_BYTES // array.itemsize)
    for chunk in sys.modules["numpy"].nditer(
        array, ["external_loop", "buffered"], order=order_of(array), buffersize=count
    ):
        yield chunk.tobytes()


def from_buffer(buffer: Any, shape: tuple[int, ...], dtype: Any, order: str) -> Any:
    return __import__("numpy").ndarray(shape, dtype, buffer, order=order)


def reduce_mapped(value: Any) -> tuple[Any, ...] | None:
    """A whole `numpy.memmap` is on disk already, and may be larger than scratch space."""
    if type(value) is not getattr(sys.modules.get("numpy"), "memmap", None) or not isinstance(value.base, mmap.mmap):
        return None
    if value.mode == "c" or not value.filename or not os.path.exists(value.filename):
        return None
    mode = "r" if value.mode == "r" else "r+"
    return type(value), (str(value.filename), value.dtype, mode, value.offset, value.shape, order_of(value))

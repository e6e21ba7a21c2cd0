"""Send NumPy arrays as bytes that workers map. NumPy's own pickling would copy strided arrays and those of times."""

import os
import sys
from collections.abc import Iterator
from typing import Any

_CHUNK_BYTES = 4 << 20


def is_raw_array(value: Any) -> bool:
    """Return whether a value is a NumPy array that holds no Python objects, and is of no subclass but `memmap`."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) in (numpy.ndarray, numpy.memmap) and not value.dtype.hasobject


def order_of(array: Any) -> str:
    """Return the order in which an array's elements are written: Fortran's if it lies so in memory, or else C's."""
    if array.flags.f_contiguous and not array.flags.c_contiguous:
        return "F"
    return "C"


def chunks_of(array: Any) -> Iterator[bytes]:
    """Yield an array's bytes a few megabytes at a time, so that it is never copied whole."""
    count = max(1, _CHUNK_BYTES // array.itemsize)
    for chunk in sys.modules["numpy"].nditer(
        array, ["external_loop", "buffered"], order=order_of(array), buffersize=count
    ):
        yield chunk.tobytes()


def from_buffer(buffer: Any, shape: tuple[int, ...], dtype: Any, order: str) -> Any:
    """Return an array that uses this buffer without copying it."""
    return __import__("numpy").ndarray(shape, dtype, buffer, order=order)


def reduce_memmap(value: Any) -> tuple[Any, ...] | None:
    """Return how to open a `numpy.memmap` again, or None for a slice of one and for any other value.

    Its data is on disk already, and may be larger than scratch space.
    """
    if type(value) is not getattr(sys.modules.get("numpy"), "memmap", None):
        return None
    if not isinstance(value.base, getattr(sys.modules.get("mmap"), "mmap", ())):
        return None
    if value.mode == "c" or not value.filename or not os.path.exists(value.filename):
        return None
    mode = "r" if value.mode == "r" else "r+"
    return type(value), (str(value.filename), value.dtype, mode, value.offset, value.shape, order_of(value))

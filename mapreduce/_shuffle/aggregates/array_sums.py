"""Add NumPy arrays of one shape exactly, element by element.

Arrays wait until there are enough for a batch. A batch of floats is then cut into *layers*: the highest bits of every
number, then the next bits, and so on. A layer's bits are so few that NumPy adds them without rounding. The sums of the
layers, usually two or three arrays, have the same exact sum as the batch. This is the error-free extraction of Rump,
Ogita and Oishi, "Accurate floating-point summation" (2008).
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy

_BATCH_BYTES = 64 << 10
_LEAST_IN_BATCH = 6
_ARRAY_OVERHEAD = 150  # the bytes of an array besides its elements
_PYTHON_NUMBER_BYTES = 48
_HUGE = 2.0**900  # From here on, extracting a layer could overflow.


def checked_copy(array: Any) -> Any:
    """Return a copy of an array for a sum to keep, of float64 or of integers. Raise TypeError for other elements."""
    if hasattr(array, "mask"):
        raise TypeError("a masked array cannot be added; fill it first, with array.filled(0)")
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise TypeError(f"an array of {array.dtype} cannot be added; only booleans, integers and floats can")
    if array.dtype.kind == "f":
        return numpy.array(array, numpy.float64)
    if array.dtype.kind == "u" and array.dtype.itemsize == 8:
        return numpy.array(array).astype(object)
    return numpy.array(array, numpy.int64)


class ArraySum:
    """Keeps the exact sum of arrays that have one shape. Their elements are float64, int64, or ints and Fractions."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._floats: list[Any] = []
        self._integers: list[Any] = []
        self._objects: Any = None  # an array of Python's ints and Fractions, for what 64 bits cannot hold
        self._array_bytes = 8 * math.prod(shape) + _ARRAY_OVERHEAD
        self._batch_size = max(_LEAST_IN_BATCH, _BATCH_BYTES // self._array_bytes)
        self._room = self._batch_size  # how many more arrays complete the batch
        self._size = 0

    def add(self, array: Any) -> int:
        """Add an array, which is kept and not changed. Return about how many bytes the sum has grown by."""
        kind = array.dtype.kind
        if kind == "f":
            self._floats.append(array)
        elif kind == "i":
            self._integers.append(array)
        else:
            self._add_objects(array)
        self._room -= 1
        if not self._room:
            self._condense()
        size_before = self._size
        self._size = (len(self._floats) + len(self._integers)) * self._array_bytes
        if self._objects is not None:
            self._size += self._objects.size * _PYTHON_NUMBER_BYTES
        return self._size - size_before

    def addends(self) -> list[Any]:
        """Return a few arrays that have this exact sum. There is one of floats if any that was added had floats."""
        self._condense()
        objects = [] if self._objects is None else [self._objects]
        return self._floats + self._integers + objects

    def result(self, count: int | None, divided_sum: Callable[[Sequence[Any], int | None], Any]) -> Any:
        """Return the sum or, given the `count` of arrays, their mean. `divided_sum` gives that for one element."""
        addends = self.addends()
        if len(addends) == len(self._floats) <= 2:  # One addition rounds once, as the rule demands.
            with numpy.errstate(all="ignore"):
                return sum(addends) / (count or 1)
        if len(addends) == len(self._integers) == 1 and count is None:
            return addends[0]
        terms_by_element = zip(*[addend.ravel().tolist() for addend in addends], strict=True)
        elements = [divided_sum(terms, count) for terms in terms_by_element]
        if self._floats or count is not None:
            dtype: Any = numpy.float64
        elif all(-(2**63) <= element < 2**63 for element in elements):
            dtype = numpy.int64
        else:
            dtype = object
        return numpy.array(elements, dtype).reshape(self._shape)

    def _add_objects(self, array: Any) -> None:
        self._objects = array if self._objects is None else self._objects + array

    def _condense(self) -> None:
        """Replace the waiting arrays by a few with the same exact sum."""
        self._room = self._batch_size
        if len(self._floats) > 2:
            self._floats = self._condense_floats(numpy.stack(self._floats))
        if len(self._integers) > 1:
            batch = numpy.stack(self._integers)
            largest = max(int(batch.max(initial=0)), -int(batch.min(initial=0)))
            if largest * len(batch) < 2**63:
                self._integers = [batch.sum(axis=0)]
            else:
                self._add_objects(batch.astype(object).sum(axis=0))
                self._integers = []

    def _condense_floats(self, batch: Any) -> list[Any]:
        """Return the sums of a batch's layers. The batch, whose first axis goes over its arrays, is overwritten."""
        sums = []
        if not numpy.abs(batch).max(initial=0) < _HUGE:
            sums.append(self._take_out_extremes(batch))
        spare_bits = len(batch).bit_length() + 1
        while (largest := numpy.abs(batch).max(axis=0)).any():
            # Adding this power of two rounds away all bits below the layer, and subtracting it again is exact.
            pivot = numpy.ldexp(1.0, numpy.frexp(largest)[1] + spare_bits)
            layer = batch + pivot
            layer -= pivot
            batch -= layer
            sums.append(layer.sum(axis=0))
        return sums or [numpy.zeros(self._shape)]

    def _take_out_extremes(self, batch: Any) -> Any:
        """Take huge numbers out of a batch, as Fractions. Also take out infinities and NaN, and return their sum."""
        is_finite = numpy.isfinite(batch)
        with numpy.errstate(invalid="ignore"):
            non_finite = numpy.where(is_finite, 0.0, batch).sum(axis=0)
        batch[~is_finite] = 0
        is_huge = numpy.abs(batch) >= _HUGE
        if is_huge.any():
            fractions: Any = numpy.frompyfunc(Fraction, 1, 1)(numpy.where(is_huge, batch, 0.0))
            self._add_objects(fractions.sum(axis=0))
            batch[is_huge] = 0
        return non_finite

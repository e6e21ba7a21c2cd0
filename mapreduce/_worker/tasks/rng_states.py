"""Save and load a random generator's state quickly enough to do it around each step of a coroutine.

`random` and `numpy.random` are Mersenne Twisters, whose own methods convert 624 words one by one. That would cost
several times as much as the rest of a record's handling, also in jobs that draw nothing. So their memory is copied.
"""

import _random
import ctypes
import hashlib
import random
import sys
from typing import Any, Protocol

from ..._serialize import torch_rng
from ..._serialize.rng import is_torch_generator

_WORDS = 624
_TWISTER_SIZE = 4 * _WORDS + 4  # the words, and the position in them


class StateAccess(Protocol):
    """Reads and writes the state of one generator."""

    def get_state(self) -> Any:
        """Return the state, in a form that can be compared with `==`."""

    def set_state(self, state: Any) -> None:
        """Load a state. It always follows a call of `get_state`, with no draw in between."""

    def reseed(self, seed: int) -> Any:
        """Start a new stream, and return its state. It follows `get_state` too."""


def access_to(generator: Any) -> StateAccess:
    """Return the fastest way to reach the state of a generator of Python, NumPy or PyTorch."""
    if isinstance(generator, random.Random):
        return _PythonTwister(generator) if _PythonTwister.fits(generator) else _PythonGenerator(generator)
    if is_torch_generator(generator):
        return _TorchGenerator(generator)
    bits = getattr(generator, "_bit_generator", generator)
    if type(bits) is sys.modules["numpy.random"].MT19937:
        return _NumpyTwister(generator, bits)
    return _NumpyGenerator(generator, bits)


class _PythonGenerator:
    def __init__(self, generator: random.Random) -> None:
        self._generator = generator

    def get_state(self) -> Any:
        return self._generator.getstate()

    def set_state(self, state: Any) -> None:
        self._generator.setstate(state)

    def reseed(self, seed: int) -> Any:
        self._generator.seed(seed)
        return self.get_state()


class _PythonTwister(_PythonGenerator):
    """Copies the memory of a `random.Random`."""

    @staticmethod
    def fits(generator: random.Random) -> bool:
        """Return whether the object's header is followed by a Twister and by nothing else but padding."""
        size = _random.Random.__basicsize__ - object.__basicsize__
        return type(generator) is random.Random and _TWISTER_SIZE <= size < _TWISTER_SIZE + 8

    def __init__(self, generator: random.Random) -> None:
        super().__init__(generator)
        self._memory = (ctypes.c_char * _TWISTER_SIZE).from_address(id(generator) + object.__basicsize__)
        self._attributes = vars(generator)

    def get_state(self) -> Any:
        return self._memory.raw, self._attributes["gauss_next"]

    def set_state(self, state: Any) -> None:
        self._memory.raw, self._attributes["gauss_next"] = state


class _TorchGenerator:
    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def get_state(self) -> Any:
        return torch_rng.get_state(self._generator)

    def set_state(self, state: Any) -> None:
        torch_rng.set_state(self._generator, state)

    def reseed(self, seed: int) -> Any:
        torch_rng.reseed(self._generator, seed)
        return self.get_state()


class _NumpyGenerator:
    def __init__(self, generator: Any, bits: Any) -> None:
        self._generator, self._bits = generator, bits
        self._is_legacy = hasattr(generator, "set_state")  # a RandomState, which may hold a spare normal deviate

    def get_state(self) -> Any:
        return _with_lists(self._generator.get_state(legacy=False) if self._is_legacy else self._bits.state)

    def set_state(self, state: Any) -> None:
        if self._is_legacy:
            self._generator.set_state(state)
        else:
            self._bits.state = state

    def reseed(self, seed: int) -> Any:
        self.set_state(type(self._bits)(seed).state)
        return self.get_state()


def _with_lists(state: dict[str, Any]) -> dict[str, Any]:
    """Replace the arrays in a NumPy state by lists, which compare as a whole."""
    for name, value in state.items():
        if type(value) is dict:
            _with_lists(value)
        elif hasattr(value, "tolist"):
            state[name] = value.tolist()
    return state


class _NumpyTwister:
    """Copies the memory of NumPy's MT19937. A state is that memory, and a RandomState's spare normal deviate or None.

    Only NumPy's own methods reach the spare. They are needed only after a draw, or while there is one.
    """

    def __init__(self, generator: Any, bits: Any) -> None:
        self._generator, self._bits = generator, bits  # which owns the memory
        self._memory = (ctypes.c_char * _TWISTER_SIZE).from_address(bits.ctypes.state_address)
        self._last_seen: tuple[bytes, float | None] = b"", None

    def get_state(self) -> Any:
        memory, spare = self._memory.raw, None
        if (memory, None) != self._last_seen and hasattr(self._generator, "get_state"):
            state = self._generator.get_state(legacy=False)
            spare = state["gauss"] if state["has_gauss"] else None
        self._last_seen = memory, spare
        return self._last_seen

    def set_state(self, state: Any) -> None:
        memory, spare = state
        if spare != self._last_seen[1]:
            self._generator.set_state(self._bits.state | {"has_gauss": int(spare is not None), "gauss": spare or 0.0})
        self._memory.raw, self._last_seen = memory, state

    def reseed(self, seed: int) -> Any:
        words = hashlib.shake_128(b"%x" % seed).digest(4 * _WORDS)
        state = words + _WORDS.to_bytes(4, sys.byteorder), None
        self.set_state(state)
        return state

"""Read and write the state of a `torch.Generator` as bytes, which a process can hold without importing torch."""

import sys
from typing import Any

# A CPU generator's state has a header, and then the Mersenne Twister's 624 words, in eight bytes each.
_CPU_STATE_SIZE, _WORDS_START, _WORDS_SIZE = 5056, 24, 624 * 8


def _as_tensor(buffer: bytearray) -> Any:
    torch = sys.modules["torch"]
    return torch.frombuffer(buffer, dtype=torch.uint8)


def get_state(generator: Any) -> bytes:
    """Return a generator's state."""
    state = generator.get_state()
    buffer = bytearray(state.numel())
    _as_tensor(buffer).copy_(state)
    return bytes(buffer)


def set_state(generator: Any, state: bytes) -> None:
    """Give a generator a state from `get_state`."""
    generator.set_state(_as_tensor(bytearray(state)))


def reseed(generator: Any, seed: int) -> None:
    """Seed a generator from all the bits of `seed`.

    On the CPU, `manual_seed` uses only 32 bits, so two of some 65,000 streams would be the same.
    """
    import random

    source = random.Random(seed)
    generator.manual_seed(source.getrandbits(63))
    state = get_state(generator)
    if len(state) == _CPU_STATE_SIZE:
        set_state(generator, state[:_WORDS_START] + source.randbytes(_WORDS_SIZE) + state[_WORDS_START + _WORDS_SIZE :])

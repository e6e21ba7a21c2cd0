"""Carry fsspec's configuration to our own processes. It can hold credentials, so no environment variable has it."""

import pickle
import sys
from contextlib import suppress


def capture() -> dict[str, bytes]:
    """Return this process's fsspec options, pickled, by protocol. Those that cannot be pickled are left out."""
    captured = {}
    for protocol, options in getattr(sys.modules.get("fsspec.config"), "conf", {}).items():
        with suppress(Exception):  # a live session, say
            captured[protocol] = pickle.dumps(options)
    return captured


def apply(captured: dict[str, bytes]) -> None:
    """Give this process's fsspec the options that `capture` returned in another."""
    if captured or "fsspec.config" in sys.modules:
        from fsspec.config import conf

        conf.update((protocol, pickle.loads(options)) for protocol, options in captured.items())

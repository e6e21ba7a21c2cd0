"""Carry fsspec's configuration to our own processes. It can hold credentials, so it is in no environment."""

import pickle
import sys
from contextlib import suppress


def capture() -> dict[str, bytes]:
    captured = {}
    for protocol, options in getattr(sys.modules.get("fsspec.config"), "conf", {}).items():
        with suppress(Exception):  # a live session, say
            captured[protocol] = pickle.dumps(options)
    return captured


def apply(captured: dict[str, bytes]) -> None:
    if captured or "fsspec.config" in sys.modules:
        from fsspec.config import conf

        conf.update((protocol, pickle.loads(options)) for protocol, options in captured.items())

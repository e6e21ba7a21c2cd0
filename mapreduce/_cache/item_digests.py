"""Digest the items of `imap`, of which there may be millions.

`digest` defines what counts of a value, but takes most of a millisecond over an instance of the user's class. So an
item's data goes through a plain pickler, which leaves to `digest` only code, and what pickles differently each time.
"""

import hashlib
import marshal
import pickle
import types
from contextlib import suppress
from typing import Any

from .._serialize import module_origins
from .._serialize.unpicklable import UnsendableError
from .digest import digest

DIGEST_SIZE = 16

_ATOMS = frozenset((int, float, bool, type(None), str, bytes))
_DATA = _ATOMS | {tuple, list, dict, types.BuiltinFunctionType}


class ItemDigests(pickle.Pickler):
    """Digests items, on one thread. Each class is digested only once."""

    def __init__(self, *, code_by_name: bool) -> None:
        self._hasher = hashlib.sha256()
        super().__init__(types.SimpleNamespace(write=lambda data: self._hasher.update(data)), protocol=5)
        self.fast = True  # it keeps no memo, and so does not show which equal objects are one
        self._code_by_name = code_by_name
        self._of_classes: dict[type, str] = {}

    def of(self, item: Any) -> bytes:
        """Return an item's digest. Raises TypeError if it cannot be pickled."""
        if type(item) in _ATOMS:
            return hashlib.sha256(marshal.dumps(item, 2)).digest()[:DIGEST_SIZE]  # later versions show interning
        with suppress(Exception):  # such as for a cycle
            self._hasher = hashlib.sha256(b"pickled")
            self.dump(item)
            return self._hasher.digest()[:DIGEST_SIZE]
        try:
            return bytes.fromhex(self._whole_digest(item))[:DIGEST_SIZE]
        except (UnsendableError, RecursionError, pickle.PicklingError) as error:
            raise TypeError(str(error)) from None

    def persistent_id(self, value: Any) -> str | None:
        """Return a digest to pickle in place of a value, or None to pickle the value."""
        kind = type(value)
        if kind in _DATA:
            return None
        if isinstance(value, type):
            if value not in self._of_classes:
                self._of_classes[value] = self._whole_digest(value)
            return self._of_classes[value]
        if kind is types.FunctionType and module_origins.is_library(value.__globals__) and not value.__closure__:
            return None
        if callable(value) or isinstance(value, set | frozenset) or kind.__module__ == "torch.storage":
            return self._whole_digest(value)
        return None

    def _whole_digest(self, value: object) -> str:
        return digest(value, code_by_name=self._code_by_name).text

"""Number the classes and sentinels of a bundle, so that a Pool's job can share them with its `setup`."""

from typing import Any


class Numbering:
    """Objects by their identity, in the order in which they were met."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self._numbers: dict[int, int] = {}

    def __contains__(self, value: object) -> bool:
        return id(value) in self._numbers

    def number_of(self, value: object) -> int:
        if value not in self:
            self._numbers[id(value)] = len(self.objects)
            self.objects.append(value)
        return self._numbers[id(value)]

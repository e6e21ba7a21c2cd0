"""The bundled jobs' functions. They use the public interface only."""

import heapq
import re
from collections.abc import Iterable, Iterator

from mapreduce import context, count, emit, emit_keys


class Words:
    """A map over text. With a pattern, it must get one line at a time."""

    def __init__(self, pattern: re.Pattern[str] | None, ignore_case: bool) -> None:
        self._pattern, self._ignore_case = pattern, ignore_case

    def __call__(self, text: str) -> None:
        if self._pattern is None:
            emit_keys((text.lower() if self._ignore_case else text).split(), 1)
            return
        pattern = self._pattern
        words = filter(
            None, [match[0] for match in pattern.finditer(text)] if pattern.groups else pattern.findall(text)
        )
        emit_keys(map(str.lower, words) if self._ignore_case else words, 1)


class Commonest:
    """A reduce that emits its partition's highest counts after its last word."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._task: object = None

    def __call__(self, word: str, counts: Iterator[int]) -> None:
        if self._task is not context():
            self._task, self._best, self._seen = context(), list[tuple[int, int, str]](), 0
            context().on_finish(self._emit)
        self._seen += 1  # words come in order, so a tie goes to the earlier one
        keep = heapq.heappush if len(self._best) < self._limit else heapq.heappushpop
        keep(self._best, (sum(counts), -self._seen, word))

    def _emit(self) -> None:
        for total, _, word in self._best:
            emit(word, total)

    def of_all(self, counts: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
        return heapq.nsmallest(self._limit, counts, key=lambda pair: (-pair[1], pair[0]))


class Matches:
    COUNTER = "matching lines"

    def __init__(self, pattern: re.Pattern[str], invert: bool) -> None:
        self._search, self._invert = pattern.search, invert

    def __call__(self, chunk: str) -> None:
        lines = chunk.removesuffix("\n").split("\n")
        found = (
            [line for line in lines if not self._search(line)] if self._invert else list(filter(self._search, lines))
        )
        if found:
            count(self.COUNTER, len(found))
            emit(None, "\n".join(found))


def lines_as_keys(chunk: str) -> None:
    emit_keys(chunk.removesuffix("\n").split("\n"), None)


def each_copy(line: str, copies: Iterator[None]) -> None:
    for _ in copies:
        emit(None, line)

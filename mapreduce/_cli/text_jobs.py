"""The map and reduce functions of the commands `wordcount`, `grep` and `sort`."""

import heapq
import re
from collections.abc import Iterable, Iterator

from mapreduce import context, count, emit, emit_keys


class Words:
    """Maps text to `(word, 1)` for each word. With a pattern, it must be given one line at a time."""

    def __init__(self, pattern: re.Pattern[str] | None, ignore_case: bool) -> None:
        self._pattern = pattern
        self._ignore_case = ignore_case

    def __call__(self, text: str) -> None:
        pattern = self._pattern
        if pattern is None:
            if self._ignore_case:
                text = text.lower()
            emit_keys(text.split(), 1)
            return
        # `findall` is faster, but gives a pattern's groups in place of its whole match.
        matches = [match[0] for match in pattern.finditer(text)] if pattern.groups else pattern.findall(text)
        words: Iterator[str] = filter(None, matches)
        if self._ignore_case:
            words = map(str.lower, words)
        emit_keys(words, 1)


class Commonest:
    """Reduces the counts of words, and emits only the `limit` highest of each partition, after its last word."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._task: object = None  # the context of the current task, since one instance may serve several in turn

    def __call__(self, word: str, counts: Iterator[int]) -> None:
        if self._task is not context():
            self._task = context()
            self._heap: list[tuple[int, int, str]] = []
            self._words_seen = 0
            context().on_finish(self._emit)
        self._words_seen += 1
        entry = (sum(counts), -self._words_seen, word)  # words come in order, so a tie goes to the earlier one
        if len(self._heap) < self._limit:
            heapq.heappush(self._heap, entry)
        else:
            heapq.heappushpop(self._heap, entry)

    def _emit(self) -> None:
        for total, _, word in self._heap:
            emit(word, total)

    def merge_partitions(self, counts: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
        """Return the commonest of the words that all partitions emitted, commonest first."""
        return heapq.nsmallest(self._limit, counts, key=lambda pair: (-pair[1], pair[0]))


class Matches:
    """Maps a chunk of text to its lines that match a pattern or, with `invert`, to those that do not."""

    COUNTER = "matching lines"

    def __init__(self, pattern: re.Pattern[str], invert: bool) -> None:
        self._search = pattern.search
        self._invert = invert

    def __call__(self, chunk: str) -> None:
        lines = chunk.removesuffix("\n").split("\n")
        if self._invert:
            selected = [line for line in lines if not self._search(line)]
        else:
            selected = list(filter(self._search, lines))
        if selected:
            count(self.COUNTER, len(selected))
            emit(None, "\n".join(selected))


def lines_as_keys(chunk: str) -> None:
    """Emit each line as a key, so that the shuffle sorts the lines."""
    emit_keys(chunk.removesuffix("\n").split("\n"), None)


class SortedLines:
    """Reduces each line to its copies in the input. It emits them in blocks, which cost less to store and print."""

    _BLOCK_CHARACTERS = 32 << 10

    def __init__(self) -> None:
        self._task: object = None  # the context of the current task, since one instance may serve several in turn

    def add(self, line: str, copies: Iterator[None]) -> None:
        if self._task is not context():
            self._task = context()
            self._lines: list[str] = []
            self._characters = 0
            context().on_finish(self._emit)
        for _ in copies:
            self._lines.append(line)
            self._characters += len(line) + 1
            if self._characters > self._BLOCK_CHARACTERS:
                self._emit()

    def _emit(self) -> None:
        if self._lines:
            emit(None, "\n".join(self._lines))
        self._lines = []
        self._characters = 0

"""Sources whose records are lines, blocks of lines, whole texts, or the JSON on each line."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from typing import Any, AnyStr, BinaryIO

from .._compression import compressors
from .._encoding.limits import MAX_RECORD_BYTES
from .._native import loops
from ..errors import InputError
from ._files import Paths, whole_of
from ._location import RecordLocation
from ._positions import Marks
from ._source import Batch, InputSplit, Reject
from ._text import UNDECODABLE, Block, TextSource, legible, too_long, with_line_feeds


def locate_line(origin: RecordLocation, numbers: Sequence[int], index: int) -> RecordLocation:
    return origin._replace(line=numbers[index])


def _decodable_lines(block: Block, text: str, first: int, reject: Reject) -> tuple[list[str], Sequence[int], int]:
    """The good lines of `text`, their numbers, and the number of the line after them all."""
    lines = loops.lines_of(text)
    numbers = range(first, first + len(lines))
    if not block.fault:
        return lines, numbers, numbers.stop
    good = {}
    for number, line in zip(numbers, lines, strict=True):
        if UNDECODABLE in line:
            reject(block.origin._replace(line=number), block.fault, legible(line))
        else:
            good[number] = line
    return list(good.values()), list(good), numbers.stop


def _line_of(lines: list[str], numbers: Sequence[int], kept: Sequence[int], index: int) -> str:
    return lines[numbers.index(kept[index])]


def _decoded_line(lines: list[bytes], index: int) -> str:
    return lines[index].decode()


class Lines(TextSource):
    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        first, marks = piece.first_line, self._marks(piece)
        for block in self._blocks(piece):
            batch, first = self._batch(block, first, marks, reject)
            yield batch

    def _batch(self, block: Block, first: int, marks: Marks, reject: Reject) -> tuple[Batch, int]:
        """And the number of the line after it."""
        text = block.text if self._only_line_feeds else with_line_feeds(block.text)
        lines, numbers, after = _decodable_lines(block, text, first, reject)
        records, kept = self._parse(lines, numbers, block.origin, reject)
        text_of = None if self._as_bytes else partial(_line_of, lines, numbers, kept)
        locate = partial(locate_line, block.origin, kept)
        return Batch(records, locate, partial(marks.at, kept), block.done, text_of), after

    def _map_error_hint(self, piece: InputSplit) -> str:
        found = re.search(r"\.(csv|tsv|jsonl|ndjson|parquet)(\.\w+)?$", compressors.bare_name(piece.path or ""))
        if found is None or type(self) is not Lines:
            return ""
        source = {"tsv": "csv", "ndjson": "jsonl"}.get(found[1], found[1])
        return f". Each record is a line of text. Use read.{source} to get rows"

    def _parse(
        self, lines: list[str], numbers: Sequence[int], origin: RecordLocation, reject: Reject
    ) -> tuple[list[Any], Sequence[int]]:
        return [line.encode("latin-1") for line in lines] if self._as_bytes else lines, numbers


class JsonLines(Lines):
    _has_columns = True

    def __init__(self, paths: Paths, encoding: str, errors: str) -> None:
        if encoding is None:
            raise ValueError("read.jsonl needs an encoding")
        super().__init__(paths, encoding, errors)

    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        if piece.is_at_top and self._may_be_array(piece) and self._is_one_array(whole_of(piece)):
            raise InputError(
                f"{RecordLocation(piece.path)} is one JSON array, not JSON Lines. "
                "Use read.files, and have map loop over json.loads(text)"
            )
        is_plain = self._encoding == "utf-8" and self._errors != "ignore"
        for batch in self._read_bytes(piece, reject) if is_plain else super()._read(piece, reject):
            for name, (_, value, _) in piece.detail.folders.items():
                for record in batch.records:
                    if type(record) is dict:
                        record.setdefault(name, value)
            yield batch

    def _read_bytes(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        """msgspec parses UTF-8, so only a block that it refuses is made into text."""
        from msgspec.json import decode

        first, marks = piece.first_line, self._marks(piece)
        for data, origin, done, decoded in self._raw_blocks(piece):
            lines, records = loops.lines_of_bytes(with_line_feeds(data)), None
            with suppress(ValueError, RecursionError):
                records = list(map(decode, lines))
            if records is None:
                batch, first = self._batch(decoded(), first, marks, reject)
            else:
                numbers = range(first, first := first + len(lines))
                locate, text_of = partial(locate_line, origin, numbers), partial(_decoded_line, lines)
                batch = Batch(records, locate, partial(marks.at, numbers), done, text_of)
            yield batch

    def _may_be_array(self, piece: InputSplit) -> bool:
        """A slice's own text spares it the opening of the whole file."""
        with closing(self._blocks(piece)) as blocks:  # type: ignore[type-var]
            return not any(block.text.startswith("{") for block in islice(blocks, 1))

    def _is_one_array(self, whole: InputSplit) -> bool:
        """Lines may be arrays too, so it takes more than a bracket."""
        import json

        with closing(self._blocks(whole)) as blocks:  # type: ignore[type-var]
            lines = filter(None, (line.strip() for block in blocks for line in with_line_feeds(block.text).split("\n")))
            if not (first := next(lines, "")).startswith("["):
                return False
            alone, named_so = next(lines, None) is None, re.search(r"\.json(\.\w+)?$", whole.path or "") is not None
        try:
            items = json.loads(first)
        except (ValueError, RecursionError):
            return first == "[" or first.endswith((",", "{"))  # and goes on in the next line
        return alone and (named_so or (bool(items) and all(isinstance(item, dict) for item in items)))

    def _parse(
        self, lines: list[str], numbers: Sequence[int], origin: RecordLocation, reject: Reject
    ) -> tuple[list[Any], Sequence[int]]:
        from msgspec.json import decode

        with suppress(ValueError, RecursionError):
            return list(map(decode, lines)), numbers
        import json

        parsed = {}
        for number, line in zip(numbers, lines, strict=True):
            try:
                if line.strip():
                    parsed[number] = _loads(line, decode)
            except json.JSONDecodeError as error:
                fault = error.msg.removesuffix(" at")
                why = f"not JSON at column {error.colno}: {fault}. Each line must hold one whole value"
                reject(origin._replace(line=number), why, line)
            except (ValueError, RecursionError) as error:
                reject(origin._replace(line=number), f"JSON that is too deep or too long for Python: {error}", line)
        return list(parsed.values()), list(parsed)


def _loads(line: str, decode: Callable[[str], Any]) -> Any:
    """msgspec refuses some of what the json module takes, such as NaN and half a surrogate pair."""
    with suppress(ValueError, RecursionError):
        return decode(line)
    import json

    return json.loads(line.removeprefix("\ufeff"))


class Chunks(TextSource):
    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        first, marks = piece.first_line, self._marks(piece)
        for block in self._blocks(piece):
            text = block.text if self._only_line_feeds else with_line_feeds(block.text)
            place = block.origin._replace(line=first, note="or a later line of its chunk")
            count = text.count("\n")
            if block.fault:
                text = "".join(line + "\n" for line in _decodable_lines(block, text, first, reject)[0])
            if text:
                yield _one(
                    text.encode("latin-1") if self._as_bytes else text, place, block.done, partial(marks.at, [first])
                )
            first += count


class WholeFiles(TextSource):
    _reads_in_order = False

    def _can_cut(self, whole: InputSplit) -> bool:
        return False

    def _finished_lines(self, text: AnyStr, piece: InputSplit) -> AnyStr:
        """Keep all of the text, since the record is the file and not its lines."""
        return text

    def _decompressed(
        self, file: BinaryIO, piece: InputSplit, chunks_in_one: int = 1, threads: int = 1
    ) -> Iterator[bytes] | None:
        """Exact bytes were asked for, and some formats, such as svgz, are compressed by nature."""
        return (
            None if self._as_bytes and not compressors.by_name(piece.path or "") else super()._decompressed(file, piece)
        )

    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        if piece.end > MAX_RECORD_BYTES:
            raise too_long("the file", RecordLocation(piece.path))
        texts: list[str] = []
        size = 0
        for block in self._blocks(piece):
            if block.fault:
                reject(RecordLocation(piece.path), block.fault, None)
                return
            size += len(block.text)
            if size > MAX_RECORD_BYTES:
                raise too_long("the file", RecordLocation(piece.path))
            texts.append(block.text)
        whole = "".join(texts)
        del texts
        if self._as_bytes:
            yield _one(whole.encode("latin-1"), RecordLocation(piece.path), 0.0)
        else:
            yield _one(with_line_feeds(whole), RecordLocation(piece.path), 0.0)

    def _decode(self, chunks: Iterator[bytes], offset: int) -> Iterator[tuple[str, str]]:
        if self._as_bytes:  # the file's exact bytes, a leading BOM too
            return ((chunk.decode("latin-1"), "") for chunk in chunks)
        return super()._decode(chunks, offset)


def _one(record: Any, place: RecordLocation, done: float, marks: Callable[[], Sequence[int]] = lambda: [0]) -> Batch:
    return Batch([record], lambda _: place, marks, done)

"""Sources whose records are lines, the JSON on each line, blocks of lines, or whole files."""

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
from ._files import Paths, input_file_of
from ._location import LazyMarks, RecordLocation, locate_line
from ._source import Source
from ._splits import Batch, InputSplit, Reject
from ._text import UNDECODABLE, Block, legible, too_long, with_line_feeds
from ._text_source import TextSource

_CHUNKS_FOR_ROWS = 4  # in a block that is scanned, since each block's field names are decoded anew


class LinesSource(TextSource):
    """The source behind `read.lines`, whose records are lines without their ends."""

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        next_line = split.first_line
        marks = self._marks(split)
        for block in self._blocks(split):
            batch, next_line = self._batch_of(block, next_line, marks, reject)
            yield batch

    def _batch_of(self, block: Block, first_line: int, marks: LazyMarks, reject: Reject) -> tuple[Batch, int]:
        """Return the batch of a block's records, and the number of the line after the block."""
        text = block.text
        if not self._only_line_feeds:
            text = with_line_feeds(block.text)
        lines, line_numbers, next_line = _decodable_lines(block, text, first_line, reject)
        records, record_numbers = self._parse(lines, line_numbers, block.origin, reject)
        source_text = None
        if not self._as_bytes:
            source_text = partial(_line_of_record, lines, line_numbers, record_numbers)
        locate = partial(locate_line, block.origin, record_numbers)
        return Batch(records, locate, partial(marks.at, record_numbers), block.done, source_text=source_text), next_line

    def _parse(
        self, lines: list[str], numbers: Sequence[int], origin: RecordLocation, reject: Reject
    ) -> tuple[list[Any], Sequence[int]]:
        """Return the records on these lines, and the number of each record's line."""
        if self._as_bytes:
            return loops.lines_of_bytes("\n".join([*lines, ""]).encode("latin-1")), numbers
        return lines, numbers

    def _map_error_hint(self, split: InputSplit) -> str:
        """Suggest another source if the file's name shows that it holds rows."""
        match = re.search(r"\.(csv|tsv|jsonl|ndjson|parquet)(\.\w+)?$", compressors.bare_name(split.path or ""))
        if match is None or type(self) is not LinesSource:
            return ""
        source = {"tsv": "csv", "ndjson": "jsonl"}.get(match[1], match[1])
        return f". Each record is a line of text. Use read.{source} to get rows"


def _decodable_lines(block: Block, text: str, first_line: int, reject: Reject) -> tuple[list[str], Sequence[int], int]:
    """Reject the undecodable lines of a block's text. Return the others, their numbers, and the next line's number."""
    lines = loops.lines_of(text)
    numbers = range(first_line, first_line + len(lines))
    if not block.fault:
        return lines, numbers, numbers.stop
    good = {}
    for number, line in zip(numbers, lines, strict=True):
        if UNDECODABLE in line:
            reject(block.origin._replace(line=number), block.fault, legible(line))
        else:
            good[number] = line
    return list(good.values()), list(good), numbers.stop


def _line_of_record(lines: list[str], line_numbers: Sequence[int], record_numbers: Sequence[int], index: int) -> str:
    return lines[line_numbers.index(record_numbers[index])]


class JsonLinesSource(LinesSource):
    """The source behind `read.jsonl`, whose records are the JSON values on each line."""

    _has_columns = True

    def __init__(self, paths: Paths, encoding: str, errors: str) -> None:
        if encoding is None:
            raise ValueError("read.jsonl needs an encoding")
        super().__init__(paths, encoding, errors)

    def _building_only(self, fields: frozenset[str]) -> Source:
        return self._with_fields(fields) if self._can_scan else self

    @property
    def _can_parse_bytes(self) -> bool:
        return self._encoding == "utf-8" and self._errors != "ignore"

    @property
    def _can_scan(self) -> bool:
        """Whether compiled code can divide its lines into cells."""
        return self._can_parse_bytes and loops.JsonCells is not None

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        if not self._can_parse_bytes:
            self._refuse_array(split)
            return (_with_folder_columns(batch, split) for batch in super()._read(split, reject))
        if self._fields is None:
            return self._read_bytes(split, reject, lambda data: None, chunks_per_read=1)
        return self._read_bytes(split, reject, _RowScanner(self._fields), _CHUNKS_FOR_ROWS)

    def _read_bytes(
        self, split: InputSplit, reject: Reject, scan: Callable[[bytes], Any], chunks_per_read: int
    ) -> Iterator[Batch]:
        """Read a UTF-8 file without decoding it. msgspec parses bytes, so only a block that it refuses is decoded.

        `scan` is tried on each block first. It returns the batch's records, one for each line, or else None.
        """
        from msgspec.json import decode

        next_line = split.first_line
        marks = self._marks(split)
        for raw, origin, done, decode_block in self._raw_blocks(split, chunks_per_read):
            if next_line == split.first_line and not raw.startswith(b"{"):
                self._refuse_array(split)
            data = with_line_feeds(raw)
            records = scan(data)
            if records is None:
                with suppress(ValueError, RecursionError):
                    records = list(map(decode, loops.lines_of_bytes(data)))
            if records is None:
                batch, next_line = self._batch_of(decode_block(), next_line, marks, reject)
            else:
                numbers = range(next_line, next_line + len(records))
                next_line = numbers.stop
                locate = partial(locate_line, origin, numbers)
                source_text = _BlockLines(data).decoded
                batch = Batch(records, locate, partial(marks.at, numbers), done, source_text=source_text)
            yield _with_folder_columns(batch, split)

    def _refuse_array(self, split: InputSplit) -> None:
        if split.is_at_top and self._may_be_array(split) and self._is_one_array(input_file_of(split)):
            raise InputError(
                f"{RecordLocation(split.path)} is one JSON array, not JSON Lines. "
                "Use read.files, and have map loop over json.loads(text)"
            )

    def _may_be_array(self, split: InputSplit) -> bool:
        """Return False if the split starts with an object. For a slice, this avoids opening the whole file again."""
        with closing(self._blocks(split)) as blocks:
            return not any(block.text.startswith("{") for block in islice(blocks, 1))

    def _is_one_array(self, input_file: InputSplit) -> bool:
        """Return whether the file is one JSON array. Lines may be arrays too, so it takes more than a bracket."""
        import json

        with closing(self._blocks(input_file)) as blocks:
            lines = filter(None, (line.strip() for block in blocks for line in with_line_feeds(block.text).split("\n")))
            first = next(lines, "")
            if not first.startswith("["):
                return False
            is_only_line = next(lines, None) is None
        try:
            items = json.loads(first)
        except (ValueError, RecursionError):
            return first == "[" or first.endswith((",", "{"))  # the array goes on in the next line
        if not is_only_line:
            return False
        if re.search(r"\.json(\.\w+)?$", input_file.path or ""):
            return True
        return bool(items) and all(isinstance(item, dict) for item in items)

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
                    parsed[number] = _parse_json(line, decode)
            except json.JSONDecodeError as error:
                problem = error.msg.removesuffix(" at")
                reason = f"not JSON at column {error.colno}: {problem}. Each line must hold one whole value"
                reject(origin._replace(line=number), reason, line)
            except (ValueError, RecursionError) as error:
                reject(origin._replace(line=number), f"JSON that is too deep or too long for Python: {error}", line)
        return list(parsed.values()), list(parsed)


class _RowScanner:
    """Makes rows that have only some fields, until a block shows that they leave out too little to be faster."""

    def __init__(self, fields: frozenset[str]) -> None:
        self._fields = fields
        self._is_worthwhile = True

    def __call__(self, data: bytes) -> list[dict[str, Any]] | None:
        from msgspec.json import decode

        if not self._is_worthwhile:
            return None
        cells = loops.JsonCells(data, self._fields, decode)
        if not cells.is_scanned:
            return None
        self._is_worthwhile = 2 * cells.wanted_bytes < len(data)
        return cells.rows()  # type: ignore[no-any-return]


class _BlockLines:
    """Gives the text of a block's lines, which it finds only if one is asked for."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._lines: list[bytes] = []

    def decoded(self, index: int) -> str:
        self._lines = self._lines or loops.lines_of_bytes(self._data)
        return self._lines[index].decode()


def _with_folder_columns(batch: Batch, split: InputSplit) -> Batch:
    """Add the columns of the split's folders to each record that is a dict. Scanned columns have them already."""
    if isinstance(batch.records, list):
        for name, (_, value, _) in split.detail.folders.items():
            for record in batch.records:
                if type(record) is dict:
                    record.setdefault(name, value)
    return batch


def _parse_json(line: str, msgspec_decode: Callable[[str], Any]) -> Any:
    """Parse a line with msgspec, or else with the json module, which also takes NaN and half a surrogate pair."""
    with suppress(ValueError, RecursionError):
        return msgspec_decode(line)
    import json

    return json.loads(line.removeprefix("\ufeff"))


class Chunks(TextSource):
    """The source behind `read.chunks`, whose records are blocks of whole lines."""

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        first_line = split.first_line
        marks = self._marks(split)
        for block in self._blocks(split):
            text = block.text
            if not self._only_line_feeds:
                text = with_line_feeds(block.text)
            location = block.origin._replace(line=first_line, note="or a later line of its chunk")
            line_count = text.count("\n")
            if block.fault:
                good_lines, _, _ = _decodable_lines(block, text, first_line, reject)
                text = "".join(line + "\n" for line in good_lines)
            if text:
                record = text.encode("latin-1") if self._as_bytes else text
                yield _batch_of_one(record, location, partial(marks.at, [first_line]), block.done)
            first_line += line_count


class WholeFiles(TextSource):
    """The source behind `read.files`, whose records are whole files."""

    _reads_in_order = False

    @property
    def _slice_capability(self) -> None:
        return None

    def _can_split(self, input_file: InputSplit) -> bool:
        return False

    def _without_half_written_line(self, text: AnyStr, split: InputSplit) -> AnyStr:
        """Keep all of the text, since the record is the file and not its lines."""
        return text

    def _decompressed(
        self, file: BinaryIO, split: InputSplit, chunks_per_read: int = 1, threads: int = 1
    ) -> Iterator[bytes] | None:
        """Decompress by the file's name alone if exact bytes were asked for.

        Some formats, such as svgz, are compressed by nature.
        """
        if self._as_bytes and not compressors.by_name(split.path or ""):
            return None
        return super()._decompressed(file, split)

    def _decode(self, chunks: Iterator[bytes], offset: int) -> Iterator[tuple[str, str]]:
        if self._as_bytes:  # keep the file's exact bytes, a leading byte order mark too
            return ((chunk.decode("latin-1"), "") for chunk in chunks)
        return super()._decode(chunks, offset)

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        location = RecordLocation(split.path)
        if split.end > MAX_RECORD_BYTES:
            raise too_long("the file", location)
        texts: list[str] = []
        size = 0
        for block in self._blocks(split):
            if block.fault:
                reject(location, block.fault, None)
                return
            size += len(block.text)
            if size > MAX_RECORD_BYTES:
                raise too_long("the file", location)
            texts.append(block.text)
        text = "".join(texts)
        del texts
        record = text.encode("latin-1") if self._as_bytes else with_line_feeds(text)
        yield _batch_of_one(record, location, marks=lambda: [0], done=0.0)


def _batch_of_one(
    record: str | bytes, location: RecordLocation, marks: Callable[[], Sequence[object]], done: float
) -> Batch:
    return Batch([record], lambda index: location, marks, done)

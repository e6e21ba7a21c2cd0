"""The types of a Parquet table's folder columns, which are chosen once for all of its files.

A folder's name is only text, but a file may say what type that stands for: `write.table` notes it in the footer, and
some writers keep the column in the file too. Only a few footers are read, since a table may have very many.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from ..._types import column_types, hive, schema
from ...errors import BadFileError
from .._converters import converted, kinds_by_name
from .._files import open_piece
from .._folders import is_int_spelling
from .._source import InputSplit

_PART_NAME = re.compile(r"/part-\d{5,}\.parquet$")  # as `write.table` names its files


def with_typed_folders(wholes: list[InputSplit]) -> list[InputSplit]:
    """Give each folder column a type that one of the files declares, if all of the column's values have that type."""
    folders = [dict(whole.detail.folders) for whole in wholes]
    for name in wholes[0].detail.folders:
        texts = [columns[name][0] for columns in folders]
        values = _declared_values(name, [whole for whole, text in zip(wholes, texts, strict=True) if text is not None])
        if values is not None:
            kind = next((type(value) for value in values.values() if value is not None), str)
            for columns, text in zip(folders, texts, strict=True):
                columns[name] = text, values.get(text), kind
    return [
        whole._replace(detail=whole.detail._replace(folders=columns))
        for whole, columns in zip(wholes, folders, strict=True)
    ]


def _declared_values(name: str, wholes: Sequence[InputSplit]) -> dict[str | None, Any] | None:
    """Return the value of each folder's text, by the first declared type that fits them all."""
    texts = list(dict.fromkeys(whole.detail.folders[name][0] for whole in wholes))
    for whole in _likely_to_declare(wholes):
        convert = kinds_by_name().get(_declared_type(whole, name))
        if convert is not None and (values := _all_converted(texts, convert)) is not None:
            return dict(zip(texts, values, strict=True))
    return None


def _likely_to_declare(wholes: Sequence[InputSplit]) -> Iterator[InputSplit]:
    """Yield the first and the last file that `write.table` may have written, or else of all files."""
    candidates = [whole for whole in wholes if _PART_NAME.search(whole.path or "")] or wholes
    yield from candidates[:1]
    yield from candidates[1:][-1:]


def _declared_type(whole: InputSplit, name: str) -> str:
    """Return the name of the Python type that a file gives to the column, or "" if it gives none."""
    from pyarrow.parquet import ParquetFile

    with suppress(BadFileError), open_piece(whole, end=0) as file:  # a bad file is for its own task to report
        parquet = ParquetFile(file)
        if name in parquet.schema_arrow.names:
            return schema.columns_of({name: parquet.schema_arrow.field(name).type})[name].name
        return str(json.loads((parquet.metadata.metadata or {}).get(hive.NOTE, "{}")).get(name, ""))
    return ""


def _all_converted(texts: list[str], convert: Callable[[str], Any]) -> list[Any] | None:
    """Convert every text, or return None if one of them is not of that type."""
    if convert is str:
        return texts
    if convert is int and not all(map(is_int_spelling, texts)):
        return None
    misfits: list[int] = []
    values = converted(texts, convert, lambda index, why: misfits.append(index))
    try:
        column_types.kind_of(column_types.captured(values))  # which refuses a mix of aware and naive times
    except ValueError:
        return None
    return None if misfits else values

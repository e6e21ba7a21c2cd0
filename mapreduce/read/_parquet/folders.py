"""Choose the types of a Parquet table's folder columns, once for all of its files.

A folder's name is only text, but a file may say what type that stands for: `write.table` notes it in the footer, and
some writers keep the column in the file too. Only a few footers are read, since a table may have very many.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..._types import capture, column_types, hive, schema
from ...errors import BadFileError
from .._converters import Converter, convert_cells, converters_by_name
from .._files import open_file
from .._folders import FolderColumn, is_int_spelling, with_folder_columns
from .._splits import InputSplit
from .footer import read_footer

_PART_NAME = re.compile(r"/part-\d{5,}\.parquet$")  # as `write.table` names its files


def with_typed_folders(input_files: list[InputSplit]) -> list[InputSplit]:
    """Give each folder column a type that one of the files declares, if all of the column's values have that type."""
    columns_by_file = [dict(input_file.detail.folders) for input_file in input_files]
    for name in input_files[0].detail.folders:
        with_value = [input_file for input_file in input_files if input_file.detail.folders[name].text is not None]
        values = _declared_values(name, with_value)
        if values is None:
            continue
        kind = next((type(value) for value in values.values() if value is not None), str)
        for columns in columns_by_file:
            text = columns[name].text
            columns[name] = FolderColumn(text, values.get(text), kind)
    return with_folder_columns(input_files, columns_by_file)


def _declared_values(name: str, input_files: Sequence[InputSplit]) -> dict[str | None, object] | None:
    """Return the value of each folder's text, by the first declared type that fits them all, or else None."""
    texts = list(dict.fromkeys(input_file.detail.folders[name].text for input_file in input_files))
    for input_file in _likely_to_declare(input_files):
        converter = converters_by_name().get(_declared_type(input_file, name))
        values = None
        if converter is not None:
            values = _all_converted(texts, converter)
        if values is not None:
            return dict(zip(texts, values, strict=True))
    return None


def _likely_to_declare(input_files: Sequence[InputSplit]) -> Iterator[InputSplit]:
    """Yield the first and the last file that `write.table` may have written, or else of all files."""
    candidates = [input_file for input_file in input_files if _PART_NAME.search(input_file.path or "")] or input_files
    yield from candidates[:1]
    yield from candidates[1:][-1:]


def _declared_type(input_file: InputSplit, name: str) -> str:
    """Return the name of the Python type that a file gives to the column, or "" if it gives none."""
    with suppress(BadFileError), open_file(input_file, end=0) as file:  # a bad file is for its own task to report
        footer = read_footer(file)
        if footer is not None and name.encode() not in footer.names:
            return _noted_type(footer.key_values, name)
        from pyarrow.parquet import ParquetFile

        parquet = ParquetFile(file)
        if name in parquet.schema_arrow.names:
            return schema.parse_schema({name: parquet.schema_arrow.field(name).type})[name].name
        return _noted_type(parquet.metadata.metadata or {}, name)
    return ""


def _noted_type(key_values: Mapping[bytes, bytes], name: str) -> str:
    """Return the type that `write.table` noted in a footer for a folder column, or ""."""
    return str(json.loads(key_values.get(hive.FOLDER_TYPES_KEY, "{}")).get(name, ""))


def _all_converted(texts: list[str], converter: Converter) -> list[Any] | None:
    """Convert every text, or return None if one of them is not of that type."""
    if converter is str:
        return texts
    if converter is int and not all(map(is_int_spelling, texts)):
        return None
    bad_indexes: list[int] = []
    values = convert_cells(texts, converter, lambda index, reason: bad_indexes.append(index))
    try:
        column_types.infer_kind(capture.captured(values))  # which refuses a mix of aware and naive times
    except ValueError:
        return None
    return None if bad_indexes else values

"""Columns that folders such as `year=2024/` give to the rows of the files in them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._types import hive
from ._splits import InputSplit

_INT_SPELLING = re.compile(r"0|-?[1-9][0-9]*")
_LONGEST_INT32 = len(str(-(2**31)))


class FolderColumn(NamedTuple):
    """Holds the value that a folder gives to one column in all rows of a file."""

    text: str | None  # as the folder's name has it; None for a null, or if the file has no such folder
    value: object
    kind: type  # the Python type of the column, in all files


def folder_columns(paths: list[str]) -> list[dict[str, FolderColumn]]:
    """Return the folder columns of each file. Every file gets every column that any of them has.

    A column is text unless all of its values are ints of 32 bits, spelled as `str` spells them. So `01234` stays
    text, and two folders never give the same value.
    """
    texts_by_file = list(map(hive.values_in, paths))
    names = dict.fromkeys(name for texts in texts_by_file for name in texts)
    int_columns = {name for name in names if all(_is_int32_or_null(texts.get(name)) for texts in texts_by_file)}

    def column(name: str, text: str | None) -> FolderColumn:
        if name in int_columns:
            return FolderColumn(text, int(text) if text else None, int)
        return FolderColumn(text, text, str)

    return [{name: column(name, texts.get(name)) for name in names} for texts in texts_by_file]


def with_folder_columns(
    input_files: Sequence[InputSplit], columns_by_file: Sequence[Mapping[str, FolderColumn]]
) -> list[InputSplit]:
    """Return the input files, each with its folder columns in its `detail`."""
    return [
        input_file._replace(detail=input_file.detail._replace(folders=columns))
        for input_file, columns in zip(input_files, columns_by_file, strict=True)
    ]


def is_int_spelling(text: str) -> bool:
    """Return whether the text is an int exactly as `str` would spell it."""
    return _INT_SPELLING.fullmatch(text) is not None


def _is_int32_or_null(text: str | None) -> bool:
    return text is None or (is_int_spelling(text) and len(text) <= _LONGEST_INT32 and -(2**31) <= int(text) < 2**31)

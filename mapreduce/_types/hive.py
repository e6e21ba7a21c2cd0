"""Folders that are named for a column's value, such as `day=2024-03-01`."""

from urllib.parse import quote, unquote

NOTE = b"mapreduce.folders"  # in a Parquet file's metadata: the types of the columns that only its folders hold
_NULL = "__HIVE_DEFAULT_PARTITION__"


def folder_name(column: str, text: bytes | None) -> str:
    """Only letters, digits and `_.-~` stay as they are, so no value can lead elsewhere."""
    value = _NULL if text is None else quote(text, safe="")
    if text is not None and value.upper() in (_NULL, "NULL"):  # which readers would take for no value
        value = f"%{text[0]:02X}{value[1:]}"
    return f"{quote(column, safe='')}={value}"


def values_in(path: str) -> dict[str, str | None]:
    """Of the folders on the way to a file."""
    steps = (step.partition("=") for step in path.split("/")[:-1])
    return {
        unquote(column): None if value == _NULL else unquote(value)
        for column, equals, value in steps
        if column and equals
    }

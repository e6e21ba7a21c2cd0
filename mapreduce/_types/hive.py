"""Make and parse Hive-style folder names, which hold a column's value, such as `day=2024-03-01`."""

# The key, in a Parquet file's metadata, of the types of the columns that only its folders' names hold.
FOLDER_TYPES_KEY = b"mapreduce.folders"
_NULL = "__HIVE_DEFAULT_PARTITION__"


def folder_name(column: str, text: bytes | None) -> str:
    """Return the name of the folder for a column's value, which is given as text, or as None for a null.

    All but letters, digits and `_.-~` is percent-encoded, so no value can make a path that leads elsewhere.
    """
    from urllib.parse import quote  # which a table with no folders is spared

    if text is None:
        value = _NULL
    else:
        value = quote(text, safe="")
        if value.upper() in (_NULL, "NULL"):  # Readers would take these for a null, so escape the first letter.
            value = f"%{text[0]:02X}{value[1:]}"
    return f"{quote(column, safe='')}={value}"


def parse(name: str) -> tuple[str, str | None]:
    """Return the column and the value that a folder's name holds. The column is "" if the name holds none."""
    from urllib.parse import unquote

    column, equals, value = name.partition("=")
    return unquote(column) if equals else "", None if value == _NULL else unquote(value)


def values_in(path: str) -> dict[str, str | None]:
    """Return the columns and values that the folders in a file's path name."""
    return {column: value for column, value in map(parse, path.split("/")[:-1]) if column}

"""Say what a file is, if its first bytes show that it is not the text that was asked for."""

import codecs

from .._compression.compressors import is_binary

ENCODING_ADVICE = (
    "If this is text, set `encoding` to its own, such as 'cp1252' for a file from Windows, or `errors` to 'replace'"
)
_AS_BYTES = "read.files(paths, encoding=None) gives its bytes, and read.paths its name"
_UNPACK = "Unpack it, or make it a file of its own whose name ends in "
# For each format: the offset of its signature, the signature, what to call it, and advice.
_FORMATS = (
    (0, b"PAR1", "a Parquet file", "Use read.parquet"),
    (30, b"[Content_Types].xml", "an Office document, such as .xlsx", "Save it as CSV"),
    (0, b"PK\3\4", "a zip file", f"{_UNPACK}.zip; or else {_AS_BYTES}"),
    (257, b"ustar", "a tar archive", f"{_UNPACK}.tar, or .tar.gz if it is compressed"),
    (0, b"\xd0\xcf\x11\xe0", "an old Office document, such as .xls", "Save it as CSV"),
    (0, b"\x04\x22\x4d\x18", "compressed with lz4", "Decompress it first"),
    (0, b"7z\xbc\xaf", "a 7z archive", "Unpack it first"),
    (0, b"\x1f\x8b\x08", "compressed twice", "Decompress it once first"),
    (0, b"SQLite format 3\0", "an SQLite database", _AS_BYTES),
    (0, b"ARROW1\0", "an Arrow file", _AS_BYTES),
    (0, b"Obj\1", "an Avro file", _AS_BYTES),
    (0, b"\x89PNG", "a PNG image", _AS_BYTES),
)
_BYTE_ORDER_MARKS = (  # UTF-32 comes first, since its little-endian mark starts with that of UTF-16
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def is_plain_text(head: bytes) -> bool:
    """Return whether a file's first bytes are surely neither compressed nor refused by `check_is_text`."""
    return not is_binary(head) and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def check_is_text(head: bytes, encoding: str, errors: str) -> None:
    """Raise an error with advice if a file's first bytes are not text in this encoding.

    NotImplementedError is for a valid file of another kind, which is never skipped. ValueError is for a bad file.
    """
    is_wide = encoding.startswith(("utf-16", "utf-32"))
    for mark, name in _BYTE_ORDER_MARKS:
        if not is_wide and head.startswith(mark):
            raise NotImplementedError(
                f"it starts with the byte order mark of {name.upper()}. Set `encoding` to {name!r}"
            )
    if not is_binary(head):
        return
    for offset, signature, what, advice in _FORMATS:
        if head.startswith(signature, offset):
            raise NotImplementedError(f"it is {what}, not text. {advice}")
    if is_wide:
        return
    for zeros, name in ((head[1::2], "utf-16-le"), (head[::2], "utf-16-be")):
        if len(head) >= 8 and zeros.count(0) == len(zeros) == head.count(0):
            raise NotImplementedError(f"every other byte of it is zero, as in UTF-16. Set `encoding` to {name!r}")
    lines = head.splitlines(keepends=True)
    garbled_bytes = sum(len(line) for line in lines if is_binary(line) and not _is_decodable(line, encoding))
    if errors == "strict" and garbled_bytes > len(head) / 2:
        raise ValueError(f"it is a binary file, not text. {_AS_BYTES}")


def _is_decodable(line: bytes, encoding: str) -> bool:
    try:
        codecs.getincrementaldecoder(encoding)().decode(line)
    except UnicodeDecodeError:
        return False
    return True

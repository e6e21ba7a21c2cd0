"""The byte formats of keys, values and run files, and the rules that the compiled loops and their fallback share.

A key is encoded so that equal keys give equal bytes, and the bytes sort as the keys do. A key that cannot be decoded
from those bytes (`1.0` and `True` both encode as `1`) also has a *form*: its first occurrence, encoded as a value. A
value is a one-byte tag and a payload. docs/formats.md describes the formats.
"""

ACTIVITY = "shuffle"  # the report's label for time spent here; most modules set their own

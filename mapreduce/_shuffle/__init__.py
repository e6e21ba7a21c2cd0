"""Bring each key's values together: plan merges and key ranges, and compute aggregates.

A map's pairs fill a buffer. When it is full, its distinct keys are sorted and written with their
values as one run. A reducer merges its partition of every run, comparing bytes, and gets Python
objects only for the current key and value. Say a task has 100 MB, and emits 250 MB: it writes
three runs. With 40 such tasks a reducer merges 120 segments at once, holding one window of
each. If the windows do not fit its memory, it first merges neighbouring runs into longer ones.

The loops that do this work are in `_native`, and the byte formats are in `_encoding`.
"""

ACTIVITY = "shuffle"  # for the report

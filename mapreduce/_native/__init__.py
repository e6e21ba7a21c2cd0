"""The inner loops, compiled from `cython`, with a `fallback` in plain Python.

`loops` chooses between the two, and is the module to import. The fallback's docstrings define what both do.
"""

ACTIVITY = "shuffle"  # for the report

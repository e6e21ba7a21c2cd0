"""The inner loops: compiled from `cython`, with a `fallback` in plain Python. `loops` chooses between them."""

ACTIVITY = "shuffle"  # for the report

"""The byte formats of keys, values and run files, and the rules that the compiled loops and their fallback share."""

ACTIVITY = "shuffle"  # for the report; most modules here have their own

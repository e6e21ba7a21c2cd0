"""Python values that have a form of their own in files: times finer than a microsecond, and columns."""

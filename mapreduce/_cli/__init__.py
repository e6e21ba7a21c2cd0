"""The `mapreduce` command. Workers import `jobs` and `streaming`, so those two import nothing heavy."""

ACTIVITY = "user"  # for the report

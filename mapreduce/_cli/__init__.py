"""The `mapreduce` command, which is built on the library's public interface alone.

`main.py` is the entry point, and each `*_command.py` or `*_commands.py` defines subcommands. Workers import
`text_jobs.py`, `stream_job.py`, `stream_keys.py`, `stream_process.py` and `stream_aggregate.py`, so those must not
import click or anything else that is slow to load.
"""

ACTIVITY = "user"  # for the report

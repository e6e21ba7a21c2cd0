"""The error for rows that do not fit a table. It is apart from `kept_fields.py`, since CSV needs no pyarrow."""

from ..errors import TaskError


def does_not_fit(table: str, reason: object) -> TaskError:
    """Return the error for rows that cannot have the schema of a table's kept parts."""
    return TaskError(
        f"the rows do not fit the partitions that {table} keeps: {reason}. Change the rows or, to change the "
        "table's columns, write all of its partitions in one job"
    )

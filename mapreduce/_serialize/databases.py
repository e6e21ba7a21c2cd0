"""Describe the data behind a database connection, so that two processes can tell whether theirs are the same.

A connection cannot be pickled, and a worker uses the one that its own import of the module opened. That is allowed
only if both descriptions are equal. They name each file by its real path, and have a digest of any data that is in
no file. A connection that cannot be described so gets a description that equals no other process's.
`unpicklable` compares the descriptions, and refuses the job.
"""

import os
import sys
from contextlib import closing, suppress
from itertools import islice
from typing import Any

from .._os import descriptors
from ..errors import TaskError
from .referents import objects_inside

_MOST_PARTS = 5000  # how many objects inside a library's object are searched for connections
_CLIENTS = {("redis", "Redis"), ("pymongo", "MongoClient")}  # which name their server and database in their repr
_DUCKDB_SETTINGS = (  # that change what a query gives
    "TimeZone",
    "Calendar",
    "integer_division",
    "ieee_floating_point_ops",
    "old_implicit_casting",
    "file_search_path",
    "default_collation",
    "default_order",
    "default_null_order",
    "preserve_identifier_case",
)


class _NotComparableError(Exception):
    """Says why no other connection can be shown to hold the same data."""


def describe(value: object) -> str:
    """Describe the databases that an object or its parts are connected to. Return an empty text if there are none."""
    parts = list(islice(objects_inside(value, is_leaf=_is_connection), _MOST_PARTS))
    try:
        descriptions = {_describe_connection(part) for part in parts if _is_connection(part)}
    except Exception as error:
        reason = str(error) if isinstance(error, _NotComparableError) else f"it cannot be queried: {error}"
        return f" of process {os.getpid()} that no other can stand in for ({reason})"
    if descriptions:
        return f" to {' and '.join(sorted(descriptions))}"
    return ""


def _is_instance(value: object, module: str, name: str) -> bool:
    """Return whether a value is an instance of a library's class, without importing the library."""
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def _is_client(value: object) -> bool:
    return any(_is_instance(value, module, name) for module, name in _CLIENTS)


def _is_dbapi_connection(value: object) -> bool:
    """Return whether an object is a connection of the DB-API."""
    return hasattr(type(value), "cursor") and hasattr(type(value), "commit")


def _is_connection(value: object) -> bool:
    return _is_dbapi_connection(value) or _is_instance(value, "sqlalchemy.engine", "Engine") or _is_client(value)


def _describe_connection(connection: Any) -> str:
    if _is_instance(connection, "sqlite3", "Connection"):
        return _describe_sqlite(connection)
    if _is_instance(connection, "duckdb", "DuckDBPyConnection"):
        return _describe_duckdb(connection)
    if _is_instance(connection, "sqlalchemy.engine", "Engine"):
        return _describe_engine(connection)
    if _is_client(connection):
        return f"the server {_digest(repr(connection))}"
    raise _NotComparableError(f"a {type(connection).__module__}.{type(connection).__name__} has a session of its own")


def _digest(content: object) -> str:
    import hashlib

    data = content if isinstance(content, bytes) else repr(content).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def _path_of_open_file(path: str) -> str:
    """Return the real path of a database's file, which must still be the file that this process has open."""
    with suppress(FileNotFoundError):
        status = os.stat(path)
        if (status.st_dev, status.st_ino) in descriptors.open_files():
            return os.path.realpath(path)
    raise _NotComparableError(f"{path} was replaced or removed after it was opened")


def _describe_sqlite(connection: Any) -> str:
    def rows(query: str) -> list[Any]:
        with closing(connection.cursor()) as cursor:
            cursor.row_factory = None
            # The connection's text_factory may give bytes.
            return [
                [cell.decode() if isinstance(cell, bytes) else cell for cell in row] for row in cursor.execute(query)
            ]

    descriptions = []
    for _, name, path in rows("pragma database_list"):
        alias = "" if name == "main" else f" as {name}"
        if path and connection.in_transaction:
            raise _NotComparableError("it has uncommitted changes; commit them first")
        if path:
            descriptions.append(_path_of_open_file(path) + alias)
        elif rows(f"pragma {_quoted(name)}.page_count") != [[0]]:
            descriptions.append(f"memory with the content {_digest(connection.serialize(name=name))}{alias}")
    session = [rows(f"pragma {name}") for name in ("foreign_keys", "collation_list")]
    session.append(rows("select name, narg from pragma_function_list where not builtin order by 1, 2"))
    return f"{', '.join(descriptions) or 'memory'} (settings and functions {_digest(session)})"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _describe_duckdb(connection: Any) -> str:
    def rows(query: str) -> list[Any]:
        return list(connection.execute(query).fetchall())

    databases = rows("select database_name, path from duckdb_databases() where not internal order by 1")
    descriptions = [_path_of_open_file(path) if path else "memory" for _, path in databases]
    in_memory = "not internal and database_name not in (select database_name from duckdb_databases() where path != '')"
    content = [
        [name for name, _ in databases],
        rows(f"select name, value from duckdb_settings() where name in {_DUCKDB_SETTINGS} order by all"),
        rows("select current_database(), current_schema(), current_setting('search_path')"),
        rows("select name, value from duckdb_variables() order by all"),
        rows(f"select sql from duckdb_views() where {in_memory} order by all"),
        rows(f"select function_name, macro_definition from duckdb_functions() where {in_memory} order by all"),
    ]
    # A data frame that was registered is a view with no SQL.
    for *names, sql in rows(
        f"select database_name, schema_name, table_name, sql from duckdb_tables() where {in_memory} union all "
        "select database_name, schema_name, view_name, sql from duckdb_views() "
        f"where {in_memory} and coalesce(sql, '') = '' order by all"
    ):
        numbered = f"(select row_number() over (), * from {'.'.join(map(_quoted, names))}) as each_row"
        content.append([names, sql, rows(f"select sum(md5_number_lower(each_row::varchar)) from {numbered}")])
    return f"{', '.join(descriptions)} (settings and data in memory {_digest(content)})"


def _has_data_in_memory(description: str) -> bool:
    return not description.startswith("memory (settings and functions")


def _describe_engine(engine: Any) -> str:
    """Describe a SQLAlchemy Engine. It connects on demand, so its URL decides, unless the database is embedded."""
    url = engine.url
    if url.get_backend_name() not in ("sqlite", "duckdb"):
        return f"{url.get_backend_name()} at {url.host}:{url.port}/{url.database} {_digest((url.username, url.query))}"
    if url.database in (None, "", ":memory:"):  # a trial connection would roll back the caller's, which it shares
        pooled = [part for part in objects_inside(engine.pool, _is_dbapi_connection) if _is_dbapi_connection(part)]
        descriptions = set(map(_describe_connection, pooled))
        return " and ".join(sorted(filter(_has_data_in_memory, descriptions))) or "memory"
    with closing(engine.raw_connection()) as connection:
        return _describe_connection(connection.dbapi_connection)


def describe_default_connection() -> str | None:
    """Describe the connection behind `duckdb.sql()`, if DuckDB is loaded. A module's import may have filled it."""
    duckdb = sys.modules.get("duckdb")
    if duckdb is None:
        return None
    return describe(duckdb.default_connection())


def check_default_connection(callers_description: str) -> None:
    """Refuse a job if this worker's imports have put other data into DuckDB's default connection than the caller has.

    One that they have left empty needs no check, since a query for the caller's tables fails there.
    """
    description = describe_default_connection()
    if description in (None, callers_description):
        return
    with sys.modules["duckdb"].connect() as empty:
        if description != describe(empty):
            raise TaskError(
                "DuckDB's default connection cannot be sent to workers, and importing the job's modules puts other "
                "data there than the caller has. Open a connection in `setup`, and get it from context().state"
            )

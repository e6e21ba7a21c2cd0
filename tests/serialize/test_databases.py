"""A worker's own connection stands in for the caller's only if it holds the same data."""

import sys

import pytest

import mapreduce
from mapreduce import TaskError, read

PRELUDE = """
import os, sqlite3
HERE = os.path.dirname(__file__)
def sqlite(where): return sqlite3.connect(f"{HERE}/{where}/a.db")
def duck(where): return __import__("duckdb").connect(f"{HERE}/{where}/a.duckdb", read_only=True)
def engine(url): return __import__("sqlalchemy").create_engine(url)
def filled(db):
    db.execute("create table t as select 1 as n")
    return db
"""
DUCKDB = "filled(__import__('duckdb').connect())"
# What the module's import opens, and what the caller then does.
REFUSED = {
    "another SQLite file of the same name": ("sqlite('dev')", "DB = sqlite('prod')"),
    "another DuckDB file": ("duck('dev')", "DB = duck('prod')"),
    "a cursor of another file": ("sqlite('dev').cursor()", "DB = sqlite('prod').cursor()"),
    "another engine": ("engine(f'sqlite:///{HERE}/dev/a.db')", "DB = engine(f'sqlite:///{HERE}/prod/a.db'); rows()"),
    "a file that was replaced": ("sqlite('dev')", "os.replace(f'{HERE}/prod/a.db', f'{HERE}/dev/a.db')"),
    "an attached file": ("sqlite('dev')", "DB.execute(f\"attach '{HERE}/prod/a.db' as prod\")"),
    "rows that are not committed": ("sqlite('dev')", "DB.execute('insert into t values (2)')"),
    "a temporary table": ("sqlite('dev')", "DB.execute('create temp table t as select 2')"),
    "rows in SQLite's memory": ("filled(sqlite3.connect(':memory:'))", "DB.execute('insert into t values (2)')"),
    "a new table in SQLite's memory": ("sqlite3.connect(':memory:')", "filled(DB)"),
    "rows in DuckDB's memory": (DUCKDB, "DB.execute('insert into t values (2)')"),
    "a changed row in DuckDB's memory": (DUCKDB, "DB.execute('update t set n = 2')"),
    "a setting of DuckDB": (DUCKDB, "DB.execute('set integer_division = true')"),
    "a function of SQLite": ("sqlite('dev')", "DB.create_function('hex', 1, str.upper)"),
    "a registered table": (DUCKDB, "DB.register('u', __import__('pyarrow').table({'n': [1]}))"),
    "rows in an engine's memory": ("engine('sqlite://')", "filled(DB.raw_connection().dbapi_connection)"),
    "a connection that is opened at its first use": ("None", "DB = sqlite('prod')"),
}
ACCEPTED = {
    "the same SQLite file": ("sqlite('dev')", "DB = sqlite('prod/../dev')"),
    "the same DuckDB file": ("duck('dev')", "DB.execute('from t').fetchall()"),
    "SQLite's memory as the import fills it": ("filled(sqlite3.connect(':memory:'))", "DB.execute('select * from t')"),
    "DuckDB's memory as the import fills it": (DUCKDB, "DB.execute('from t').fetchall()"),
    "the connection that its first use opens": ("None", "rows()"),
}
ROWS = """
def rows():
    global DB
    DB = DB or sqlite("dev")
    db = DB.raw_connection().cursor() if hasattr(DB, "pool") else DB
    return db.execute("select * from t").fetchall()
"""


@pytest.fixture
def query(tmp_path, monkeypatch, file):
    import sqlite3

    import duckdb

    for where, n in (("dev", 1), ("prod", 2)):
        (tmp_path / where).mkdir()
        for db in (sqlite3.connect(tmp_path / where / "a.db"), duckdb.connect(tmp_path / where / "a.duckdb")):
            db.execute(f"create table t as select {n} as n")
            db.close()

    def run(opened, change):
        file(f"{PRELUDE}DB = {opened}{ROWS}", "database_helper.py")
        monkeypatch.syspath_prepend(tmp_path)
        helper = __import__("database_helper")
        exec(change, vars(helper))
        return dict(mapreduce.run(lambda n: [(n, helper.rows())], inputs=read.items([0])))[0]

    yield run
    del sys.modules["database_helper"]


@pytest.mark.slow
@pytest.mark.parametrize("case", REFUSED)
def test_other_data_is_refused(query, case):
    with pytest.raises(TaskError, match=r"database_helper\.DB, a .* cannot be sent to workers.*`setup`"):
        query(*REFUSED[case])


@pytest.mark.parametrize("case", ACCEPTED)
def test_the_same_data_is_accepted(query, case):
    assert query(*ACCEPTED[case]) == [(1,)]


def test_a_driver_whose_data_cannot_be_compared_is_refused(query, file):
    driver = (
        "import threading\nclass Connection:\n    cursor = commit = None\n    def __reduce__(self): raise TypeError"
    )
    file(driver, "site-packages/driver.py")
    with pytest.raises(TaskError, match=r"driver\.Connection has a session of its own.*`setup`"):
        query("__import__('runpy').run_path(f'{HERE}/site-packages/driver.py', run_name='driver')['Connection']()", "")


@pytest.mark.parametrize(("change", "ending"), [("select 1", "[(1,)]"), ("update t set n = 2", "context().state")])
def test_duckdbs_default_connection(script, file, change, ending):
    rows = "def rows(): return duckdb.sql('from t').fetchall()"
    file(f"import duckdb\nduckdb.execute('create table t as select 1 as n')\n{rows}", "helper.py")
    done = script.run(f"""
        import duckdb, helper
        from mapreduce import read, run
        duckdb.execute({change!r})
        print(dict(run(lambda n: [(n, helper.rows())], inputs=read.items([0])))[0])
    """)
    assert (done.stdout + done.stderr).strip().endswith(ending)

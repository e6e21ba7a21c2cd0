"""The SQL for the tables among the benchmarks' inputs. DuckDB makes them ten times as fast as a loop would.

Each function takes the size in bytes that the table should have as text, and its rows depend on nothing else.

orders     id, customer, day, country, status, amount and a note, one in fifty of which has a comma
european   the orders with `1.234,50`, `31/12/2025` and `NA`
trailing   the orders with an empty, unnamed column on the right
multiline  the orders with a line break in every note
narrow     id, country and amount
wide       a hundred columns of numbers and short texts
sparse     id, and thirty columns that are null in nine rows of ten
nested     id, a list, a struct and a list of structs
long       id and a text of 2 KB
typed      id, a timestamp, a decimal, a UUID, a bool, a time, a map and a list of 16-bit integers
words      lines of twelve words, from 50,000 of very unequal frequency
"""

import random
import string


def word(rng: random.Random, length: int) -> str:
    return "".join(rng.choices(string.ascii_lowercase, k=length))


def _pick(choices: int, column: int | str) -> str:
    """Return SQL for a number below `choices`, which looks random and depends only on `id` and the column."""
    return f"(hash(id * 512 + {column}) % {choices})::BIGINT"


def _select(columns: list[str], rows: int) -> str:
    return f"SELECT {', '.join(columns)} FROM range({max(3, rows)}) AS ids(id)"


def _words(count: int) -> str:
    """Return SQL for a text of this many words."""
    rank = f"pow(50000, {_pick(10**6, 'n')} / 1e6)::BIGINT"
    return f"array_to_string([lower(to_base({rank} * 7919, 36)) FOR n IN range({count})], ' ')"


def orders(size: int) -> str:
    rng = random.Random(1)
    countries = [f"{word(rng, 2).upper()}{n}" for n in range(50)]
    notes = [("{} {}" if n % 50 else "{}, {}").format(word(rng, 7), word(rng, 9)) for n in range(5000)]
    columns = [
        "id",
        f"{_pick(max(1, size // 600), 1)} AS customer",
        f"make_date(2025, 1 + {_pick(12, 2)}, 1 + {_pick(28, 3)}) AS day",
        f"{countries}[1 + {_pick(50, 4)}] AS country",
        f"['open', 'paid', 'sent', 'void'][1 + {_pick(4, 5)}] AS status",
        f"(100 + {_pick(89_900, 6)}) * 0.01 AS amount",
        f"{notes}[1 + {_pick(5000, 7)}] AS note",
    ]
    return _select(columns, size // 60)


def european(size: int) -> str:
    amount = "translate(format('{:,.2f}', amount::DOUBLE * 10), ',.', '.,')"
    cells = f"strftime(day, '%d/%m/%Y') AS day, if(id % 20 = 19, 'NA', {amount}) AS amount"
    return f"SELECT * REPLACE ({cells}) FROM ({orders(size)})"


def trailing(size: int) -> str:
    return f'SELECT *, NULL AS " " FROM ({orders(size)})'


def multiline(size: int) -> str:
    return f"SELECT * REPLACE (replace(note, ' ', chr(10)) AS note) FROM ({orders(size)})"


def narrow(size: int) -> str:
    return _select(["id", f"'k' || {_pick(50, 1)} AS country", f"{_pick(90_000, 2)} / 100 AS amount"], size // 19)


def wide(size: int) -> str:
    cells = []
    for n in range(0, 100, 4):
        cells += [f"{_pick(90_000, n)} / 100", _pick(5000, n + 1), f"'k' || {_pick(300, n + 2)}", _pick(2, n + 3)]
    return _select([f"{cell} AS c{n}" for n, cell in enumerate(cells)], size // 480)


def sparse(size: int) -> str:
    cells = []
    for n in range(0, 30, 3):
        cells += [f"{_pick(90_000, n)} / 100", _pick(5000, n + 1), f"'k' || {_pick(300, n + 2)}"]
    columns = [f"if(id = 0 OR {_pick(10, 100 + n)} = 0, {cell}, NULL) AS c{n}" for n, cell in enumerate(cells)]
    return _select(["id", *columns], size // 52)


def nested(size: int) -> str:
    item = f"{{sku: 's' || {_pick(9000, '10 + n')}, price: {_pick(90_000, '20 + n')} / 100}}"
    columns = [
        "id",
        f"['t' || {_pick(300, '30 + n')} FOR n IN range(1 + {_pick(4, 1)})] AS tags",
        f"{{city: 'c' || {_pick(900, 2)}, zip: {_pick(90_000, 3)}}} AS address",
        f"[{item} FOR n IN range(1 + {_pick(4, 4)})] AS items",
    ]
    return _select(columns, size // 165)


def long(size: int) -> str:
    return _select(["id", f"{_words(370)} AS text"], size // 2000)


def typed(size: int) -> str:
    columns = [
        "id",
        f"make_timestamp(1700000000000000 + {_pick(10**13, 1)}) AS moment",
        f"({_pick(90_000, 2)} * 0.01)::DECIMAL(12, 2) AS price",
        "md5(id::VARCHAR)::UUID AS token",
        f"{_pick(2, 3)} = 0 AS flag",
        f"make_time({_pick(24, 4)}, {_pick(60, 5)}, 0) AS clock",
        f"MAP {{'a': {_pick(99, 6)}, 'b': {_pick(99, 7)}}} AS counts",
        f"[{_pick(999, '10 + n')}::SMALLINT FOR n IN range(4)] AS codes",
    ]
    return _select(columns, size // 135)


def words(size: int) -> str:
    return _select([_words(12)], size // 65)


QUERIES = {
    query.__name__: query
    for query in (orders, european, trailing, multiline, narrow, wide, sparse, nested, long, typed, words)
}

"""The everyday workloads as users of other tools would write them:  everyday_peers.py PEER WORKLOAD INPUT OUTPUT"""

import csv
import datetime
import gzip
import json
import os
import sys

LAST_SHIPPED = datetime.date(1998, 9, 2)
Q1_COLUMNS = ["l_returnflag", "l_linestatus", "l_quantity", "l_extendedprice", "l_discount", "l_tax", "l_shipdate"]
_STEP = 8 << 20


def save(out, rows, number=0):
    os.makedirs(out, exist_ok=True)
    with open(f"{out}/part-{number:05}", "w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


# The two tallies are written out, as someone would who wants them fast.
def tally_readings(lines):
    tallies = {}
    for line in lines:
        station, text = line.split(";")
        value = float(text)
        if (tally := tallies.get(station)) is None:
            tallies[station] = [1, value, value, value]
            continue
        tally[0] += 1
        tally[1] += value
        if value < tally[2]:
            tally[2] = value
        elif value > tally[3]:
            tally[3] = value
    return tallies


def tally_orders(rows):
    tallies = {}
    for row in rows:
        key, value = (row["country"], row["status"]), float(row["amount"])
        if (tally := tallies.get(key)) is None:
            tallies[key] = [1, value, value, value]
            continue
        tally[0] += 1
        tally[1] += value
        if value < tally[2]:
            tally[2] = value
        elif value > tally[3]:
            tally[3] = value
    return tallies


def summaries(tallies):
    for key in set().union(*tallies):
        counts, sums, lows, highs = zip(*(tally[key] for tally in tallies if key in tally), strict=True)
        row = {"station": key} if isinstance(key, str) else dict(zip(("country", "status"), key, strict=True))
        yield row | {"n": sum(counts), "mean": sum(sums) / sum(counts), "low": min(lows), "high": max(highs)}


def parquet_rows(path, groups=None, columns=("country", "status", "amount")):
    from pyarrow.parquet import ParquetFile

    return (row for batch in ParquetFile(path).iter_batches(2048, groups, columns) for row in batch.to_pylist())


def customers_for(path):
    return os.path.join(os.path.dirname(path), "customers.csv")


def joined(orders, path):
    with open(customers_for(path), newline="") as file:
        names = {row["id"]: row["name"] for row in csv.DictReader(file)}
    return ({"id": int(row["id"]), "name": names[row["customer"]], "amount": float(row["amount"])} for row in orders)


def firsts(lines):
    from hashlib import md5

    seen = set()
    for document in map(json.loads, lines):
        if (digest := md5(document["text"].encode()).digest()) not in seen:
            seen.add(digest)
            yield document


def is_good(document):
    words = document["text"].split()
    return len(words) >= 50 and len(set(words)) > 0.6 * len(words) and sum(map(str.isalpha, words)) > 0.8 * len(words)


def _good_lines(lines):
    return [line for line in lines if is_good(json.loads(line))]


def q1(path):
    found = {}
    for row in parquet_rows(f"{path}/lineitem.parquet", columns=Q1_COLUMNS):
        if row["l_shipdate"] <= LAST_SHIPPED:
            key, price, discount = (row["l_returnflag"], row["l_linestatus"]), row["l_extendedprice"], row["l_discount"]
            own, net = found.get(key) or found.setdefault(key, [0] * 6), price * (1 - discount)
            own[0] += row["l_quantity"]
            own[1] += price
            own[2] += net
            own[3] += net * (1 + row["l_tax"])
            own[4] += discount
            own[5] += 1
    for (flag, status), (qty, price, net, charge, discount, n) in found.items():
        exact = {"qty": qty, "price": price, "net": net, "charge": charge}
        exact |= {"discount": discount / n, "mean_qty": qty / n, "mean_price": price / n}
        yield {"flag": flag, "status": status, "n": n} | {name: str(value) for name, value in exact.items()}


def loop(workload, path, out):
    if workload in ("q1", "groupby-parquet"):
        return save(out, q1(path) if workload == "q1" else summaries([tally_orders(parquet_rows(path))]))
    if workload == "filter-gz":
        with gzip.open(path, "rt", encoding="utf-8") as file:
            return save(out, filter(is_good, map(json.loads, file)))
    with open(path, encoding="utf-8") as file:
        if workload in ("join", "dedup"):
            return save(out, joined(csv.DictReader(file), path) if workload == "join" else firsts(file))
        save(out, summaries([tally_readings(file) if workload == "stats" else tally_orders(csv.DictReader(file))]))


def _share(workload, path, out, start, end):
    if workload == "groupby-parquet":
        return tally_orders(parquet_rows(path, [start]))
    with open(path, "rb") as file:
        header = file.readline().decode().rstrip().split(",")
        file.seek(max(0, start - 1))
        if start or workload != "stats":
            file.readline()
        data = file.read(max(0, end - file.tell()))
        lines = (data + file.readline() if data and not data.endswith(b"\n") else data).decode().splitlines()
    if workload == "stats":
        return tally_readings(lines)
    rows = csv.DictReader(lines, header)  # no cell here holds a line break
    return tally_orders(rows) if workload == "groupby" else save(out, joined(rows, path), start)


def pool(workload, path, out):
    """A multiprocessing.Pool, with all in memory."""
    import multiprocessing

    if workload == "filter-gz":
        os.makedirs(out)
        with multiprocessing.Pool(2) as workers, gzip.open(path) as file, open(f"{out}/part-00000", "wb") as part:
            for lines in workers.imap(_good_lines, iter(lambda: file.readlines(1 << 20), [])):
                part.writelines(lines)
        return
    size = os.path.getsize(path)
    step = size // 2 + 1 if workload == "join" else _STEP
    starts = range(0, size, step)
    if workload == "groupby-parquet":
        from pyarrow.parquet import ParquetFile

        starts = range(ParquetFile(path).num_row_groups)
    with multiprocessing.Pool(2) as workers:
        tallies = workers.starmap(_share, [(workload, path, out, start, start + step) for start in starts], 1)
    if workload != "join":
        save(out, summaries(tallies))


def duckdb(workload, path, out):
    import duckdb

    table, keys, column = f"'{path}'", "country, status", "amount"
    if workload == "stats":
        table, keys, column = f"read_csv({table}, header=false, delim=';', names=['station', 't'])", "station", "t"
    query = {
        "join": f"select o.id, name, amount from {table} o join '{customers_for(path)}' c on customer = c.id",
        "dedup": f"from {table} qualify row_number() over (partition by text order by id) = 1",
    }.get(workload)
    summary = f"count(*) n, avg({column}) mean, min({column}) low, max({column}) high"
    query = query or f"select {keys}, {summary} from {table} group by all"
    os.makedirs(out)
    duckdb.sql(f"set threads=2; copy ({query}) to '{out}/part-00000' (format json)")


if __name__ == "__main__":
    {"loop": loop, "pool": pool, "duckdb": duckdb}[sys.argv[1]](*sys.argv[2:])

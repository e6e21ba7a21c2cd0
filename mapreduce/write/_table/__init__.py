"""Write rows as CSV, TSV, JSON Lines, Parquet or Excel.

A part's header or schema, and which rows it holds, are known only once every task is done. So a table is written in
two passes:

1. `staging.py`: each map or reduce task lays out a pair as a row (`rows.py`), checks it, and stages it in a run file.
   The task reports the columns that it saw, and the coordinator merges those reports into the table's columns.
2. `assembly.py`: the tasks of a last stage read the staged rows in their final order, and write them to parts.

`sinks.py` holds the public sinks, and `format.py` says what each file format must provide. A plain directory of JSON
Lines has no columns to agree on, so its tasks write their parts at once.
"""

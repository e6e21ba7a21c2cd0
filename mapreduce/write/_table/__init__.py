"""Write rows as CSV, TSV, JSON Lines, Parquet or Excel.

A part's header or schema, and which rows it holds, are known only once every task is done. So a table is written in
two passes, of which only the first looks at single rows:

1. `staging.py`: each map or reduce task lays out a pair as a row (`rows.py`), checks it, and gathers its cells. Every
   few thousand rows become a *batch* of finished lines or Arrow arrays, which waits in a run file (`staged_runs.py`).
   The task reports the columns that it saw, and the caller merges those reports into the table's columns.
2. `assembly.py`: the tasks of the write stage read the batches in their final order, adapt any whose columns are not
   the final ones, and write them to parts.

`sinks.py` holds the public sinks, and `format.py` says what each file format must provide. A plain directory of JSON
Lines has no columns to agree on, so its tasks write their parts at once.
"""

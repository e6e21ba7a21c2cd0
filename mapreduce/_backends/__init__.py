"""Backends, which decide where attempts run: in the caller, in local worker processes, or on a Dask cluster.

`base` defines the interface, and `inline`, `local` and `dask` implement it. The last two run attempts in the worker
processes of a `process_pool.ProcessPool`.
"""

"""Attempts on a Dask cluster: `backend` is the caller's side, and `host` a Dask worker's."""

"""The Dask backend. `host` runs inside each Dask worker, and the other modules run in the caller."""

"""Where attempts run: in the caller, in local processes, or on a Dask cluster."""

"""Every file name, and all file access, through one interface for local paths and for URLs.

A *location* is a local path or a URL. `base.Store` is the interface, which `local`, `remote` (for fsspec) and `http`
implement. Most code calls `files`, which picks the store of each location, and takes its file names from `names`.
"""

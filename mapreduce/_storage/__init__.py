"""Every file name, and all file access: local, or through fsspec for a URL."""

"""Every file name, and all file access, through one interface for local paths and for URLs."""

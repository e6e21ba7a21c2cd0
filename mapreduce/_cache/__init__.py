"""Finished tasks on disk, which `resume` uses again only for the same job."""

"""Compression formats, for reading and for writing."""

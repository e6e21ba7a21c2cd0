"""Find out what a task depends on, beyond its input and its code.

In a process that runs cached tasks, an `observer.Observer` records each file, directory, variable and module that the
user's code reads, with a fingerprint of it. A later job asks `dependencies.changes` whether those still hold.
Python's audit events show most reads, and the three `*_patches` modules report the rest, through `listener`.
This package has all of the library's audit hooks and patches, and a job with no cache never imports it.
"""

"""Find out what a task depends on, beyond its input and its code.

In a process that runs cached tasks, an `observer.Observer` records each file, directory, variable and module that the
user's code reads, with a fingerprint of it. A later job asks `dependencies.changes` whether those still hold.
This package has all of the library's audit hooks and patches, and a job with no cache never imports it.
"""

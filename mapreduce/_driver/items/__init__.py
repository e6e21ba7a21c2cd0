"""The caller's side of `imap`, a job whose map tasks are made while it runs, and whose results come back in messages.

    items -> feeder -> cache -> scheduler -> workers -> results -> the consumer

`runner` is the job's life, and the place to start reading. The `coordinator` moves the items along this line.
"""

"""The caller's side of a job. `job_runner` is its life from start to end, and the place to start reading.

The `coordinator` passes events between the workers and the `scheduler`, which decides what runs next.
"""

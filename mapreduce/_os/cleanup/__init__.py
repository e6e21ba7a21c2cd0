"""Leave no process or file behind, however the caller ends.

- `exits`: at an exit, or on a signal that can be caught, the caller cleans up itself.
- `janitor`: after SIGKILL, a process that outlives the caller cleans up.
- `scratch`: if that was killed too, the next job sweeps away the directories that nobody has locked.
- `marks`: a worker's descendants are found by a mark in their environment.
"""

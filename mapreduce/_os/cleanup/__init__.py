"""Leave no process or file behind, however the caller ends.

exits     an exit, or a signal that can be caught: the caller cleans up itself
janitor   SIGKILL: a process that outlives the caller does
scratch   a kill of everything: the next job sweeps the directories that nobody has locked
marks     how a worker's descendants are found
"""

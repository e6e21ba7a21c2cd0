"""The public functions and classes that run jobs, and the checks of their arguments.

`run` and `submit` have `options` check their arguments, and give the result to the driver's `JobRunner`.
"""

"""Send the user's code and data to workers, as they stand in the caller when a job starts.

They travel in a *bundle*: one file that holds a pickle of everything the job can reach. A Pool's `setup` has a bundle
of its own, which a worker loads once, before that of its first job.

- In the caller, `bundling` writes the bundle. It uses `pickler`, whose docstring explains the algorithm.
- In a worker, `unpickling` loads the bundle. The pickle calls the functions of `rebuild`.
- `settings` and `rng` carry the state of the process that no pickle would reach.
- `module_versions` makes sure that a worker imports the same code as the caller did.

Every caller and worker imports much of this package, so modules that a plain job does not need are imported lazily.
"""

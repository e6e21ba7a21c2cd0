"""`run`, `submit`, `Pool` and `Result`: one job, from its arguments to its answer."""

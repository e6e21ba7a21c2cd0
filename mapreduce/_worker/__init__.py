"""A worker process: its main loop, the jobs that it loads, and in `tasks` the attempts that it runs."""

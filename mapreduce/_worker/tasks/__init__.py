"""Run one attempt of a map or reduce task, in whatever process the backend chose."""

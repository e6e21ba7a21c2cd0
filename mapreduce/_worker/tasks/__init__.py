"""Run one attempt of a task, in whatever process the backend chose. `runner` is the way in."""

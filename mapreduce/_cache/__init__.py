"""The store of finished tasks behind `cache` and `resume`, the keys of tasks, and what they depend on."""

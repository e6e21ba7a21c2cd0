"""What a job is, before anything runs: its functions, shards and stages, and the messages about them."""

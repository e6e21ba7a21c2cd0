"""Publish a job's outputs atomically, and finish the commits of jobs that were killed."""

"""Decide what runs, and which attempt of each task counts."""

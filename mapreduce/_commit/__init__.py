"""Publish a job's outputs atomically, and finish the commits of jobs that were killed.

An output is prepared in a hidden *staging directory*, and committed by one move out of it. Start with `protocol.py`.
"""

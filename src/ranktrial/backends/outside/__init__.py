"""Searches that run outside the engine: an HTTP API, or a Python function."""

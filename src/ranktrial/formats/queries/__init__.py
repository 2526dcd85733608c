"""Queries, from files, dicts and frames."""

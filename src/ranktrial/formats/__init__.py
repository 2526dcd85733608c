"""Parsing and writing, grouped by what is read."""

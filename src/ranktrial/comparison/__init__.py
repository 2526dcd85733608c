"""Comparison, which turns scores into tests, verdicts and gate results. It uses no files and no network."""

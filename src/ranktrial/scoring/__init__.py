"""Runs and labels to per-query values. It touches no file and no network."""

"""Runs and labels to findings."""

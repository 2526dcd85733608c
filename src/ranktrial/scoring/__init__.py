"""Scoring, which turns runs and labels into per-query values. It uses no files and no network."""

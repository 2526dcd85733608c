"""Runs a config as a job, and a sweep as many jobs."""

"""Logs of searches and clicks."""

"""Findings to the terminal, Markdown, HTML, JSON, CSV and JUnit."""

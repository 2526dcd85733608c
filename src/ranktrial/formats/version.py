"""The version of the files that ranktrial writes."""

FORMAT_VERSION = 1

FORMAT_1_EXCLUSIONS = [".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__", ".env*", "*.pem", "*.key"]
"""Older configs hold this as dataset.exclude where the user excluded nothing. All of it is skipped anyway."""

"""The version of all that is written for others to read, or for later."""

FORMAT_VERSION = 1

FORMAT_1_EXCLUSIONS = [".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__", ".env*", "*.pem", "*.key"]
"""What older configs hold as dataset.exclude where the user excluded nothing. All of it is skipped anyway."""

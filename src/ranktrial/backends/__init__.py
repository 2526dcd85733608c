"""The systems that are searched."""

"""Writing job and sweep folders, and reading them back exactly."""

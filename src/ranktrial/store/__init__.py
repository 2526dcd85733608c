"""Job and sweep folders, written and read back exactly."""

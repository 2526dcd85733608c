"""The version of all that is written for others to read, or for later."""

FORMAT_VERSION = 1

"""From a config to a job, and from a sweep's words to its jobs."""

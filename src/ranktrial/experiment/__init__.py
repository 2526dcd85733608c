"""One config to one job, and a sweep's jobs."""

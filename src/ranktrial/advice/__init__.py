"""Why a job's search fails, and what would help."""

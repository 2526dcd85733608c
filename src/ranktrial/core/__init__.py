"""The types that carry the data. They depend on nothing else."""

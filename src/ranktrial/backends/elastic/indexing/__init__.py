"""The building of indexes, each of which is built once and resumes if it is interrupted."""

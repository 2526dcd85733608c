"""A corpus, its queries and their labels."""

"""Building an index once, resumably."""

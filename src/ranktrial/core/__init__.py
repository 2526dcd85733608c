"""The types that carry the data between the other packages, on none of which they depend."""

"""The page on which a person rates a sheet."""

"""Labels, from files, dicts and frames."""

"""Rankings, from files, dicts and frames."""

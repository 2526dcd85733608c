"""Scores to tests, verdicts and gates. It touches no file and no network."""

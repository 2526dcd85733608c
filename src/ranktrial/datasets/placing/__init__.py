"""From quotes, files' names and contexts given as text to spans of the files."""

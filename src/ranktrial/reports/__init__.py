"""Reports of findings: for the terminal, and as Markdown, HTML, LaTeX, JSON, CSV and JUnit."""

"""The page, report.html, with its charts and its list of queries."""

"""Query sets and labels from logs of searches and clicks."""

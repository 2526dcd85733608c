"""Making labels."""

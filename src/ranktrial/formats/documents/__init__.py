"""The text of PDF, Word and PowerPoint files."""

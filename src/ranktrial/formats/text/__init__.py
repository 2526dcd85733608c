"""What all readers share: files as people save them, tables, JSON and frames."""

"""What every search is, and the stages that work on any. It knows no backend."""

"""Composing YAML files and overrides into a checked config. Only this package imports Hydra."""

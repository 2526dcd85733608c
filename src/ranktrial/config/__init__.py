"""YAML and overrides to a checked config. Only this package imports Hydra."""

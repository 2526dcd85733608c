"""Explanations of why a document scores as it does, or does not match."""

"""Embedders and rerankers, local or behind an endpoint."""

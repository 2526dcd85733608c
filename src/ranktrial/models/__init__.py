"""Embedders, rerankers, chat models and tokenizers, local or behind an endpoint."""

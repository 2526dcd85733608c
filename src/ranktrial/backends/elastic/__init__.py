"""Elasticsearch and OpenSearch, over their REST API."""

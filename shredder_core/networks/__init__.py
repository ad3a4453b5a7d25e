"""Architectures, their weights, and cutting them in two."""

"""Scenarios: their registry, loading them, and making them from users' files or live objects."""

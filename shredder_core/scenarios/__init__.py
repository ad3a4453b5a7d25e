"""Scenarios, each a network with its data: finding, loading and saving them, and making them from users' files."""

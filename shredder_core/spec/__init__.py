"""Requests, settings, manifests and reports, as plain values. Nothing here imports torch."""

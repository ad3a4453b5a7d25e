"""A run outside the dashboard: its bundle, the edge's client and the cloud's server."""

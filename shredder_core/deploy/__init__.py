"""A run outside the dashboard: its bundle, its ONNX file, the edge's client and the cloud's server."""

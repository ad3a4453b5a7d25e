"""The parts of the bottleneck: its encoders and decoders, and the bounds on what its channel carries."""

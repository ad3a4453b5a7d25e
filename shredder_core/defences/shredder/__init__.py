"""The machinery that the three Shredder methods share."""

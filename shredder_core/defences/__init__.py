"""The built-in defences, a folder each."""

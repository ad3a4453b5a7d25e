"""All that `shredder_core.__all__` offers."""

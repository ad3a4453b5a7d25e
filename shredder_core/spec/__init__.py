"""What can be asked and what comes back. Nothing here imports torch."""

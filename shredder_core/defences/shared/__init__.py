"""What several defences have in common."""

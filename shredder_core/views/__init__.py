"""Figures and widgets that pages share. Nothing here imports torch."""

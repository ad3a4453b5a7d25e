"""Turning a request into a report (start at `pipeline.py`), and what can be done with a finished run."""

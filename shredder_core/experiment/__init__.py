"""From a request to a report, and what can be done with a finished run."""

"""The audit of a defence: the accuracy that it costs, and what attackers recover from what it sends.

Start at `auditor.py`. It compares a defence with `baseline.py`, which is the same audit with no defence.
"""

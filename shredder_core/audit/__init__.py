"""The audit of a defence: the accuracy that it costs, and what attackers recover from what it sends.

`auditor.py` measures the defence, and `attacks.py` attacks it. Both compare it with `baseline.py`, which is the same
audit with no defence. `target.py` explains the stages in which attackers are trained.
"""

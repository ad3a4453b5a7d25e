"""Writing a measured number as people do."""

# Beyond this size, a number is easier to read with an exponent.
_LARGEST_IN_FULL = 1e9


def plain_number(value: float, digits: int) -> str:
    """Round to so many significant digits, but write a number such as 292,014 in full rather than as 2.92e+05."""
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < _LARGEST_IN_FULL else f"{value:z.{digits}g}"

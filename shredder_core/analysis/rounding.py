"""Writing an upper bound, which would stop being one if it were rounded down."""

import math


def rounded_up(value: float, digits: int) -> str:
    """Write a bound to so many decimal places, rounded up: 1.04 to one place is `1.1`."""
    if not math.isfinite(value):
        return "∞"
    nearest = round(value, digits)
    return f"{nearest if nearest >= value else nearest + 10**-digits:z,.{digits}f}"


def percent_up(rate: float, digits: int = 1) -> str:
    """Write a ceiling on a rate as a percentage, rounded up: 0.6301 is `63.1%`."""
    # The product's last bits are dropped, or 0.07 would become 7.000000000000001 and then 7.1.
    return f"{rounded_up(round(100 * rate, 12), digits)}%"


def bits_up(bits: float, digits: int = 1) -> str:
    """Write a bound in bits, rounded up. From 100 bits it has no decimals."""
    return f"{rounded_up(bits, digits if bits < 100 else 0)} bits"

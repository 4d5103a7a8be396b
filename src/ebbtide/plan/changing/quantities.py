"""Kubernetes' quantities, such as `10Gi` and `500m`."""

import re
from fractions import Fraction

_QUANTITY = re.compile(r"\+?(\d+\.?\d*|\.\d+)(?:([KMGTPE])i|([numkMGTPE])|[eE](\d{1,2}))?")


def amount(quantity: object) -> Fraction:
    """Zero for what is not a quantity."""
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if match is None:
        return Fraction(0)
    number, binary, decimal, exponent = match.groups()
    if binary:
        return Fraction(number) * Fraction(1024) ** ("KMGTPE".index(binary) + 1)
    power = 3 * ("num kMGTPE".index(decimal) - 3) if decimal else int(exponent or 0)
    return Fraction(number) * Fraction(10) ** power

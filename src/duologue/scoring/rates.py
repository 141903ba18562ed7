"""Error rates."""


def compute_ratio(numerator: float, denominator: float) -> float | None:
    """Return the quotient, or None if `denominator` is 0: such a rate is undefined, not zero."""
    return numerator / denominator if denominator else None

"""A share between 0 and 1, as text."""


def share(value: float, sign: str = "") -> str:
    """Two decimals, or up to six, so as not to be read as exactly 0 or 1."""
    digits = next((n for n in range(2, 7) if abs(round(value, n)) not in (0, 1)), 2)
    return f"{value:{sign}.{digits}f}"

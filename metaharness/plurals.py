"""Puts a count in front of a noun."""


def counted(count: int, singular: str, plural: str = "") -> str:
    """Return, for example, "1 example" or "1,200 examples". Give `plural` if it is not the singular with an s."""
    if count == 1:
        return f"1 {singular}"
    return f"{count:,} {plural or singular + 's'}"

"""Shortens a long text."""


def without_middle(text: str, characters: int) -> str:
    """Keep this many characters, half from each end. The end of an answer is often the part that is graded."""
    if len(text) <= characters:
        return text
    half = characters // 2
    return f"{text[:half]} [...] {text[-half:]}"

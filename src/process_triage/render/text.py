"""Makes text from a process safe to show."""


def printable(text: str, *, keep_newlines: bool = False) -> str:
    """Writes control and invisible characters as escapes, so that a terminal shows them and does not obey them."""
    if text.isprintable():
        return text
    kept = "\n" if keep_newlines else ""
    return "".join(char if char.isprintable() or char in kept else ascii(char)[1:-1] for char in text)

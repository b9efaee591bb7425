"""Which encoding a text file is in."""

from charset_normalizer import from_bytes


def encoding_of(content: bytes) -> str | None:
    """UTF-8, UTF-16 or Windows-1252; or None. Left free to choose, the library guesses wrong."""
    match = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    return match.encoding if match else None

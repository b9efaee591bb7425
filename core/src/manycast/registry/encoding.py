"""Which encoding a text file is in."""

from charset_normalizer import from_bytes

# Left free to choose, the library reads Windows-1252 as Czech, and UTF-8's € as Windows-1252.
_LIKELIEST_FIRST = ["utf_8", "utf_16", "cp1252"]
# Tables have more symbols than prose, which its default threshold takes for garbling.
_MOST_SYMBOLS = 0.5


def encoding_of(content: bytes) -> str | None:
    """UTF-8, UTF-16 or Windows-1252; or None."""
    matches = from_bytes(content, threshold=_MOST_SYMBOLS, cp_isolation=_LIKELIEST_FIRST)
    return min((match.encoding for match in matches), key=_LIKELIEST_FIRST.index, default=None)

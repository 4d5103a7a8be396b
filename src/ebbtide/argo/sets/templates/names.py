"""Making names out of any text."""

import re

_SPELT = str.maketrans(
    {"&": "and", "@": "at"}
    | dict.fromkeys("\"'\N{RIGHT SINGLE QUOTATION MARK}", "")
    | dict.fromkeys("\N{FIGURE DASH}\N{EN DASH}\N{EM DASH}\N{HORIZONTAL BAR}", "-")
)


def normalize(name: str) -> str:
    lower = name.replace("İ", "i").lower()  # Go gives one letter for it, and Python two.
    return re.sub(r"[^-a-z0-9.]", "-", lower)[:253].strip("-.")


def slug(name: str, length: int = 50, at_word: bool = True) -> str:
    """Lower-case words joined by dashes, with every script spelt in Latin letters."""
    plain = name.strip().translate(_SPELT)
    if not plain.isascii():
        from text_unidecode import unidecode  # The library's table is large, and seldom needed.

        plain = unidecode(plain)
    words = re.sub(r"[^a-z0-9]+", "-", (plain if at_word else plain[:length]).lower()).strip("-")
    if not 0 < length < len(words):
        return words
    return words[: length + 1].rpartition("-")[0] or words[:length]

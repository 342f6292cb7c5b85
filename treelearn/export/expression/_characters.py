"""Spell the classes of characters by which a text is split into words, for other engines."""

import re


def list_ranges(characters: str) -> list[tuple[int, int]]:
    """Return the first and the last code point of each range in a class, such as "a-z_"."""
    ranges = re.findall("(.)(?:-(.))?", characters, re.DOTALL)
    return [(ord(first), ord(last or first)) for first, last in ranges]


def escape_class(characters: str, escape: str = r"\x{{{:x}}}") -> str:
    """Return a class in which `escape` spells each code point. The default is that of RE2."""
    return "".join("-".join(map(escape.format, ends)) for ends in list_ranges(characters))

"""Literal words in trn, STM and CTM, where some characters are markup.

A backslash makes the next character literal. sclite deletes every backslash and then a final `*`,
so a word that ends in `*` gets the suffix `\\*`. sclite has no literal `@`, `{` or backslash.
"""

import re

_NEEDS_BACKSLASH = r"(?i)[\\;]|^@\Z|^\*(?=\*)|^<(?=ALT(?:_BEGIN|_END)?>\Z)"
_ESCAPE_SEQUENCE = r"\\\*\Z|\\([\\;@*<{}])"


def escape_word(word: str) -> str:
    """Return `word` so that it is not read as a tag, comment, null word or CTM alternation."""
    if word.isalnum():
        return word
    suffix = "\\*" if len(word) > 1 and word.endswith("*") else ""
    return re.sub(_NEEDS_BACKSLASH, r"\\\g<0>", word) + suffix


def escape_braces(text: str) -> str:
    """Return `text` with a backslash before each brace, so that none opens an alternation."""
    return text.replace("{", "\\{").replace("}", "\\}")


def unescape_word(word: str) -> str:
    """Undo `escape_word` and `escape_braces`. Markup that is not escaped stays as it is."""
    return re.sub(_ESCAPE_SEQUENCE, r"\1", word) if "\\" in word else word

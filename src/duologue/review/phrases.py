"""Transcript normalization and phrase matching, shared by the index, search and checks.

Matching ignores case, accents and punctuation. Each character of a script that is written without
spaces is one token, so a Chinese phrase matches however the recognizer segmented it.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import msgspec

from duologue.core.text import UNSPACED_CHARACTERS
from duologue.core.types import Seconds

ROLES = ("agent", "customer", "other")
MAX_PHRASE_PAUSE_SECONDS: Seconds = 3.0
BOUNDARY_TOKEN = "|"  # No phrase contains it, so none matches across it.

_BOUNDARY_MARK = "\x1e"
_APOSTROPHES = "'’ʼ`＇"
_SINGLE_CHARACTER_TOKEN = re.compile(
    f"[{UNSPACED_CHARACTERS}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"
)
_ACCENT = re.compile("[\u0300-\u036f]")


class _TranslationTable(dict[int, str | None]):
    """A `str.translate` table that computes each character's replacement on first use."""

    def __missing__(self, code_point: int) -> str | None:
        decomposed = unicodedata.normalize("NFKD", chr(code_point)).casefold()
        replacement = ""
        for character in unicodedata.normalize("NFC", _ACCENT.sub("", decomposed)):
            if unicodedata.category(character)[0] not in "LNM":
                replacement += " "
            elif _SINGLE_CHARACTER_TOKEN.match(character):
                replacement += f" {character} "
            else:
                replacement += character
        self[code_point] = replacement or None
        return self[code_point]


_TRANSLATIONS = _TranslationTable(
    {ord("\n"): "\n", ord(_BOUNDARY_MARK): BOUNDARY_TOKEN} | dict.fromkeys(map(ord, _APOSTROPHES))
)


def normalize_text(text: str) -> str:
    """Return the tokens of `text`, separated by one or more spaces. Newlines are retained."""
    return unicodedata.normalize("NFC", text).translate(_TRANSLATIONS)


class SpokenWord(msgspec.Struct, gc=False):
    """A word of a result JSON. It decodes several times faster than `Word`."""

    start: Seconds
    end: Seconds
    word: str
    speaker: str | None = None


class RoleText(NamedTuple):
    """What one role said: `text` has a normalized line for each of `word_indexes`."""

    text: str
    word_indexes: list[int]


def build_role_texts(
    words: Sequence[SpokenWord], speaker_roles: Mapping[str | None, str | None]
) -> dict[str, RoleText]:
    """Return the text of each of `ROLES`, with a boundary at long pauses and speaker changes."""
    role_lines: dict[str, list[str]] = {role: [] for role in ROLES}
    role_indexes: dict[str, list[int]] = {role: [] for role in ROLES}
    end_index = 0
    for speaker, group in groupby(words, attrgetter("speaker")):
        role = speaker_roles.get(speaker) or "other"
        lines, indexes = role_lines[role], role_indexes[role]
        is_continued = bool(indexes) and words[indexes[-1]].speaker == speaker
        previous_end = words[indexes[-1]].end if is_continued else -math.inf
        for word in group:
            if word.start - previous_end > MAX_PHRASE_PAUSE_SECONDS:
                lines.append(f"{_BOUNDARY_MARK} {word.word}")
            else:
                lines.append(word.word)
            previous_end = word.end
        start_index, end_index = end_index, end_index + len(lines) - len(indexes)
        indexes += range(start_index, end_index)
    texts = {}
    for role, lines in role_lines.items():
        text = "\n".join(lines)
        if text.count("\n") >= len(lines):  # A word contains a newline.
            text = "\n".join(line.replace("\n", " ") for line in lines)
        texts[role] = RoleText(normalize_text(text), role_indexes[role])
    return texts


class Phrase:
    """Consecutive tokens. A trailing `*` makes the last token a prefix.

    Attributes:
        tokens: The normalized tokens; empty if the text has no letter or digit.
        is_prefix: Whether the last token matches any token that starts with it.
    """

    def __init__(self, text: str) -> None:
        self.tokens = normalize_text(text).replace(BOUNDARY_TOKEN, " ").split()
        self.is_prefix = text.rstrip().endswith("*")
        first, *rest = map(re.escape, self.tokens or [""])
        # The lookbehind follows the first token so that `re` can search for a literal prefix.
        pattern = r"[ \n]+".join([rf"{first}(?<![^ \n]{first})", *rest])
        self._pattern = re.compile(pattern + ("" if self.is_prefix else r"(?![^ \n])"))
        self._longest_token = max(self.tokens, key=len, default="")

    def find_matches(self, role_text: RoleText) -> Iterator[tuple[int, int]]:
        """Yield the indexes of the first and the last word of each match."""
        text, word_indexes = role_text
        if self._longest_token not in text:
            return
        line = offset = 0
        for match in self._pattern.finditer(text):
            line += text.count("\n", offset, match.start())
            offset = match.start()
            yield word_indexes[line], word_indexes[line + match[0].count("\n")]

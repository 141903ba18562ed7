"""Splitting recognized words into normalized tokens that regular expressions can search."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from duologue.core.text import SENTENCE_ENDS, UNSPACED_CHARACTERS
from duologue.core.types import Seconds, Word

_UNSPACED = re.compile(f"[{UNSPACED_CHARACTERS}]")
_LETTERS = rf"[^\W\d_{UNSPACED_CHARACTERS}]+"
_TOKEN = re.compile(
    rf"""
    (?<![\d:.,-]) (?: [012]?\d:[0-5]\d                  # A time of day.
        | \d{{1,3}} (?:[.,]\d{{3}}){{1,2}} (?:[.,]\d\d)?  # An amount with separators.
        | \d{{1,6}} [.,]\d\d? ) (?![:.,-]?\d)
    | \d+ (?:(?:st|nd|rd|th)\b)?
    | (?=\w) [{UNSPACED_CHARACTERS}]
    | {_LETTERS} (?:'{_LETTERS})?
    | [@$€£¥%]
    | (?<=\w) \. (?=[a-zA-Z]{{2}})                       # The dot of a domain name.
    """,
    re.VERBOSE,
)


class Token(NamedTuple):
    """A number, a word, a Chinese character or a symbol.

    Attributes:
        text: In lower case, without accents.
        word_index: The index of its word in the call.
        is_uppercase: Whether it was written in capitals.
    """

    text: str
    word_index: int
    is_uppercase: bool


def split_tokens(text: str, word_index: int = 0) -> list[Token]:
    """Return the tokens of `text`."""
    if not text.isascii():
        decomposed = unicodedata.normalize("NFKD", text.replace("’", "'"))
        text = "".join(item for item in decomposed if not unicodedata.combining(item))
    return [Token(item.lower(), word_index, item.isupper()) for item in _TOKEN.findall(text)]


def normalize_text(text: str) -> str:
    """Return `text` as it would appear in the text of a `TokenSequence`."""
    return TokenSequence([Word(0, 0, text)], [0]).text


class TokenSequence:
    """The tokens of some of a call's words, usually one speaker's.

    Args:
        words: All words of the call.
        word_indices: The words to include, in order.

    Attributes:
        text: The tokens, joined by spaces except between Chinese characters.
    """

    def __init__(self, words: Sequence[Word], word_indices: Iterable[int]) -> None:
        self.words = words
        self.tokens = [token for i in word_indices for token in split_tokens(words[i].word, i)]
        self._offsets: list[int] = []
        parts: list[str] = []
        length, was_unspaced = 0, False
        for token in self.tokens:
            is_unspaced = not token.text.isascii() and bool(_UNSPACED.match(token.text))
            separator = "" if not parts or (is_unspaced and was_unspaced) else " "
            self._offsets.append(length + len(separator))
            parts.append(separator + token.text)
            length, was_unspaced = length + len(parts[-1]), is_unspaced
        self.text = "".join(parts)

    def __len__(self) -> int:
        return len(self.tokens)

    def get_word(self, index: int) -> Word:
        """Return the word that contains the token at `index`."""
        return self.words[self.tokens[index].word_index]

    def get_pause(self, index: int) -> Seconds:
        """Return the time between the token at `index` and the one before it."""
        return self.get_word(index).start - self.get_word(index - 1).end

    def list_word_indices(self, indices: Iterable[int]) -> list[int]:
        """Return the indices of the distinct words that contain the tokens at `indices`."""
        return list(dict.fromkeys(self.tokens[index].word_index for index in indices))

    def find_phrases(
        self, pattern: re.Pattern[str], within: range | None = None
    ) -> Iterator[range]:
        """Yield the token indices of each match of `pattern`."""
        within = range(len(self)) if within is None else within
        if within:
            end = self._offsets[within[-1]] + len(self.tokens[within[-1]].text)
            for match in pattern.finditer(self.text, self._offsets[within.start], end):
                yield self._get_indices(match)

    def match_phrase(self, pattern: re.Pattern[str], index: int) -> range:
        """Return the token indices of a match that starts at `index`; empty if there is none."""
        match = 0 <= index < len(self) and pattern.match(self.text, self._offsets[index])
        return self._get_indices(match) if match else range(0)

    def find_sentence(self, indices: range, max_pause: Seconds, max_length: int) -> range:
        """Extend `indices` to its sentence, by at most `max_length` tokens on either side."""

        def is_boundary(index: int) -> bool:
            if self.tokens[index].word_index == self.tokens[index - 1].word_index:
                return False
            ends_sentence = self.get_word(index - 1).word.endswith(SENTENCE_ENDS)
            return ends_sentence or self.get_pause(index) > max_pause

        start, stop = indices.start, indices.stop
        while start > max(indices.start - max_length, 0) and not is_boundary(start):
            start -= 1
        while stop < min(indices.stop + max_length, len(self)) and not is_boundary(stop):
            stop += 1
        return range(start, stop)

    def _get_indices(self, match: re.Match[str]) -> range:
        first = bisect_right(self._offsets, match.start()) - 1
        return range(first, bisect_left(self._offsets, match.end()))

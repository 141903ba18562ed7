"""Building words from a recognizer's tokens without changing its text.

Recognizers time word pieces, characters, or words without their punctuation. The text decides the
spelling and the word boundaries; the tokens contribute times, confidences, speakers and channels.
`core.text.join_words` is the inverse.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import lazy_loader

from duologue.core.text import UNSPACED_CHARACTERS
from duologue.core.types import Seconds
from duologue.transcripts.types import AsrWord

rapidfuzz = lazy_loader.load("rapidfuzz")  # Needed only if the tokens do not spell the text.

_UNSPACED, _OPENING = f"[{UNSPACED_CHARACTERS}]", "[「『（《〈【]"
# The positions in Chinese and Japanese text at which `join_words` inserts no space.
_UNSPACED_BOUNDARY = re.compile(
    rf"(?:(?<={_UNSPACED})|(?<={_UNSPACED}[,.?!;:]))(?<!{_OPENING})(?={_UNSPACED})(?=\w|{_OPENING})"
)
# Longer runs of such characters show that the text has not been segmented into words.
_UNSEGMENTED_RUN = re.compile(_UNSPACED + "{5}")


class _Character(NamedTuple):
    """The `offset`-th of the `length` compared characters of the token at `token_index`."""

    token_index: int
    offset: int
    length: int


def split_text(text: str) -> list[AsrWord]:
    """Return the untimed words of `text`. Unsegmented Chinese is split by character."""
    if not text.isascii() and _UNSEGMENTED_RUN.search(text):
        text = _UNSPACED_BOUNDARY.sub(" ", text)
    return [AsrWord(word) for word in text.split()]


def is_unspaced_boundary(left: str, right: str) -> bool:
    """Return whether a word may end between `left` and `right`, though no space separates them."""
    return bool(_UNSPACED_BOUNDARY.match(left + right, len(left)))


def build_words(tokens: Sequence[AsrWord], text: str | None = None) -> list[AsrWord]:
    """Return the words of `text`, with the attributes of the `tokens` that spell them.

    Args:
        tokens: Words or word pieces, with any whitespace that the recognizer wrote.
        text: The same passage as one string. Without it each token is a word, unless tokens start
            with spaces: then a token without one continues the previous word.

    Returns:
        The words. One that no token matches has no times.
    """
    spellings = [token.word.strip() for token in tokens]
    if not text or text.isspace():
        text = None
        if any(token.word[:1].isspace() and not token.word.isspace() for token in tokens):
            text = "".join(token.word for token in tokens)
    if text is None or (tokens and spellings == text.split()):
        return [
            token if spelling == token.word else token._replace(word=spelling)
            for token, spelling in zip(tokens, spellings, strict=True)
            if spelling
        ]
    if not any(spellings):
        return split_text(text)
    matches = _match_characters(text, spellings)
    words = [
        _build_word(
            text[start:end], [matches[i] for i in range(start, end) if i in matches], tokens
        )
        for start, end in _find_word_spans(text, matches)
    ]
    return _fill_labels(words, tokens[0])


def _match_characters(text: str, spellings: Sequence[str]) -> dict[int, _Character]:
    """Map indices of `text` to characters of the tokens, by minimum edit distance."""
    is_exact = "".join(text.split()) == "".join("".join(spellings).split())
    is_compared = (lambda character: not character.isspace()) if is_exact else str.isalnum
    indices = [index for index, character in enumerate(text) if is_compared(character)]
    compared = ["".join(filter(is_compared, spelling)) for spelling in spellings]
    characters = [
        _Character(token_index, offset, len(spelling))
        for token_index, spelling in enumerate(compared)
        for offset in range(len(spelling))
    ]
    # Lowercasing can lengthen a character, so only the first code point of the result is kept.
    text_key = "".join(text[index].lower()[0] for index in indices)
    token_key = "".join(character.lower()[0] for character in "".join(compared))
    if text_key == token_key:
        return dict(zip(indices, characters, strict=True))
    matches: dict[int, _Character] = {}
    for edit in rapidfuzz.distance.Levenshtein.opcodes(text_key, token_key, score_hint=64):
        if edit.tag in ("equal", "replace"):
            sources = indices[edit.src_start : edit.src_end]
            matches.update(zip(sources, characters[edit.dest_start : edit.dest_end], strict=True))
    return matches


def _find_word_spans(text: str, matches: dict[int, _Character]) -> Iterator[tuple[int, int]]:
    """Yield the index range of each word. Unspaced text is split where the token changes."""
    token_starts = {
        next(indices) for _, indices in groupby(matches, key=lambda i: matches[i].token_index)
    }
    for chunk in re.finditer(r"\S+", text):
        start, end = chunk.span()
        boundaries = (match.start() for match in _UNSPACED_BOUNDARY.finditer(text, start, end))
        splits = [index for index in boundaries if index in token_starts or index not in matches]
        yield from pairwise([start, *splits, end])


def _build_word(text: str, characters: list[_Character], tokens: Sequence[AsrWord]) -> AsrWord:
    if not characters:
        return AsrWord(text)
    # Recognizers extend a punctuation token to the end of the pause that follows it.
    spoken = [c for c in characters if any(map(str.isalnum, tokens[c.token_index].word))]
    first, last = (spoken or characters)[0], (spoken or characters)[-1]
    first_token, last_token = tokens[first.token_index], tokens[last.token_index]
    confidences = (tokens[character.token_index].confidence for character in spoken or characters)
    return AsrWord(
        text,
        _interpolate_time(first_token, first.offset / first.length),
        _interpolate_time(last_token, (last.offset + 1) / last.length),
        min((value for value in confidences if value is not None), default=None),
        first_token.speaker,
        first_token.channel,
    )


def _interpolate_time(token: AsrWord, fraction: float) -> Seconds | None:
    if fraction in (0, 1):
        return token.end if fraction else token.start
    if token.start is None or token.end is None:
        return None
    return token.start + fraction * (token.end - token.start)


def _fill_labels(words: list[AsrWord], previous: AsrWord) -> list[AsrWord]:
    """Give each word that matched no token the speaker and channel of the previous word."""
    for index, word in enumerate(words):
        if word == AsrWord(word.word):
            words[index] = word._replace(speaker=previous.speaker, channel=previous.channel)
        previous = words[index]
    return words

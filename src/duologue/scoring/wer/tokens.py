"""Normalized texts: words, their attributes, and alternations."""

from collections.abc import Sequence

from duologue.core.types import Seconds


class Token(str):
    """A word, spelled as reports show it, with attributes.

    Attributes:
        is_optional: The word is in parentheses; skipping it counts as correct.
        is_null: The word is `@`, which stands for no word.
        tags: As SGML reports write them, such as `;first;second`.
    """

    is_optional = False
    is_fragment = False
    is_null = False
    tags = ""
    start: Seconds = 0.0
    end: Seconds = 0.0
    confidence: float | None = None


class Alternation(list[list["Item"]]):
    """The branches of `{ a / b c }`."""


type Item = str | Alternation
type Text = str | Sequence[Item]  # A string contains whitespace-separated plain words.
type Segment = tuple[Sequence[str], Sequence[str]]  # Plain words: reference, hypothesis.


def create_token(word: str, **attributes: object) -> Token:
    """Return a copy of `word` with `attributes` added."""
    token = Token(word)
    token.__dict__ = vars(word) | attributes if isinstance(word, Token) else attributes
    return token


NULL_TOKEN = create_token("@", is_null=True)
NULL_COST = 0.001  # of skipping it


def split_items(text: Text) -> Sequence[Item]:
    """Return the words and alternations of `text`."""
    return text.split() if isinstance(text, str) else text


def is_plain(text: Text) -> bool:
    """Return whether `text` has no alternation, optional word, fragment or null word."""
    for item in () if isinstance(text, str) else text:
        if type(item) is not str and (
            isinstance(item, Alternation)
            or (isinstance(item, Token) and (item.is_optional or item.is_fragment or item.is_null))
        ):
            return False
    return True


def get_spelling(word: str) -> str:
    """Return `word` as it is compared, without the parentheses of an optional word."""
    return word[1:-1] if isinstance(word, Token) and word.is_optional else word


def match_fragment(fragment: str, word: str) -> bool:
    """Return whether `word` has the suffix of a `fragment` like `-ab`, or the prefix of `ab-`."""
    return word.endswith(fragment[1:]) if fragment[0] == "-" else word.startswith(fragment[:-1])
